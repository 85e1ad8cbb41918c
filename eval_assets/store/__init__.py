"""The connection, the core tables and the migrations. A subject keeps the SQL of its own tables."""

from eval_assets.store.connection import Store, open_project_store, open_store

__all__ = ["Store", "open_project_store", "open_store"]
