"""The `mmmem` command, one subcommand per file. Heavy imports wait until a command runs."""
