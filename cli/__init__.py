"""The `remit` command line. Internal. Read `main` first: its table names the module of each command.

A command's options stand beside its code, in the folder of its topic. `runtime/` gets a command its broker, and
`terminal/` holds the output that commands share.

To add a command, define it under its own name in a module, and give it a line in `main.SECTIONS`. A subcommand of a
group such as `records` needs no line.
"""
