"""The Pydantic AI agent under Remit, with its defaults."""

from pathlib import Path

import uvloop
from on_remit import main

AGENT = f'code = "{Path(__file__).with_name("pydantic_agent.py")}:agent"\ntools.step = "auto"\n'
NO_TOOLS = "# The agent brings its own.\n"

if __name__ == "__main__":
    uvloop.run(main(f'{AGENT}model = "script"', NO_TOOLS))
