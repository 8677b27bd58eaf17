"""The demo: a small network that names pictures of clothes."""
