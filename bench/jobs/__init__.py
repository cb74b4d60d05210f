"""The jobs as kreduce runs them. Peers that call Python for each record use the same functions."""
