"""Spreads trials and grades over Celery workers. All of the code that uses Celery is here."""
