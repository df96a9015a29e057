"""Figures and the HTML report, drawn from plain arrays and tables."""
