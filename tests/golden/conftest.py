from tests.examples.conftest import checkout

__all__ = ["checkout"]
