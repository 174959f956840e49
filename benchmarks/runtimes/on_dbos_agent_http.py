"""As on_dbos_agent.py, with the model behind HTTP."""

from model_stand_in import model_server
from on_dbos_agent import main

with model_server() as url:
    main(url)
