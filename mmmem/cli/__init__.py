"""The `mmmem` command, with its subcommands by topic. Heavy imports wait until a command runs."""
