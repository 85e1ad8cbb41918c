"""Sends a step's calls through a provider's batch API, which costs half and may take a day.

`queue` gathers the calls into batches, `budget` says how many may go, and `tracker` follows each batch and records
it. `remote` makes the calls about batches. `openai` and `anthropic` each hold one API's endpoints and formats.
"""
