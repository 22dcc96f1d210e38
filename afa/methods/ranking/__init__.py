"""Acquisition by explanation ranking (Guney et al., ICML 2025)."""
