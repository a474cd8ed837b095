"""Integrating over abilities: response patterns, quadrature and importance sampling."""
