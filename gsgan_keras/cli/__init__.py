"""The `gsgan` command: one module per subcommand."""
