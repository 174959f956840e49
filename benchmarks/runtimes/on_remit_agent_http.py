"""As on_remit_agent.py, with the model behind HTTP."""

import uvloop
from model_stand_in import model_server
from on_remit import main
from on_remit_agent import AGENT, NO_TOOLS

with model_server() as url:
    model = f'[models.http]\nprovider = "openai"\nbase_url = "{url}"\nmodel = "stand-in"\nmax_output_tokens = 1000'
    uvloop.run(main(f'{AGENT}model = "http"\n{model}', NO_TOOLS))
