"""Output and prompts that several commands share. Read `output` first."""
