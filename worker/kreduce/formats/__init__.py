"""How files become records (`reading`), and how pairs become files (`writing`)."""
