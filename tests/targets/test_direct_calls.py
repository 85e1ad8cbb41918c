"""A target that calls its environment's tools without `ctx.tools`."""

import sys

import pytest

KIT = """
    def limited(function):
        def wrapper(*positional, **named):
            return function(*positional, **named)
        wrapper.__wrapped__ = function
        return wrapper
    def find(name, *, exact=True):
        return name
    @limited
    def delete(name):
        return find(name)
    async def pay(env, amount=1):
        return amount
    TABLE = {"erase": delete}
"""


@pytest.fixture
def environment(project):
    project.write("kit.py", KIT)
    return {"tools": ["kit:find", "kit:delete", "kit:pay"]}


def calls(trial):
    return [(call.name, call.arguments) for message in trial.transcript for call in message.tool_calls]


def test_each_call_is_recorded_once_and_for_its_own_trial(project, environment):
    source = """
        import asyncio, inspect
        from kit import TABLE, find, pay
        async def handle(text, ctx):
            TABLE["erase"](text)
            await asyncio.sleep(0.01)
            ctx.tools["find"](text)
            return [await pay(ctx.environment, 5), find(text), str(inspect.signature(find))]
    """
    for text, trial in zip("abc", project.run(project.agent(source, environment=environment), *"abc"), strict=True):
        name = {"name": text}
        assert trial.output == [5, text, "(name, *, exact=True)"]
        assert calls(trial) == [("delete", name), ("find", name), ("pay", {"amount": 5}), ("find", name)]
    find = sys.modules["kit"].find
    assert (find.__code__.co_name, find.__kwdefaults__, vars(find)) == ("find", {"exact": True}, {})


def test_a_call_from_the_targets_own_thread_is_recorded_or_leaves_no_transcript(project, environment):
    source = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        from kit import delete
        together = threading.Barrier(2)
        def handle(text):
            text == "alone" or together.wait(60)
            with ThreadPoolExecutor() as pool:
                pool.submit(delete, text).result()
            text == "alone" or together.wait(60)
            return "done"
    """
    target = project.agent(source, environment=environment)
    assert calls(project.run(target, "alone")[0]) == [("delete", {"name": "alone"})]
    for trial in project.run(target, "a", "b", concurrency=2):
        assert (trial.status, trial.transcript, "through ctx.tools" in trial.error) == ("completed", None, True)


def test_a_call_from_a_forked_process_leaves_no_transcript(project, environment):
    source = """
        import multiprocessing
        from kit import delete
        def handle(text):
            process = multiprocessing.get_context("fork").Process(target=delete, args=[text])
            process.start()
            process.join()
            return "done"
    """
    trial = project.one(project.agent(source, environment=environment))
    assert (trial.status, trial.transcript) == ("completed", None)


def test_a_method_is_recorded_and_the_environments_own_use_of_it_is_not(project):
    source = """
        class Shop:
            def __init__(self):
                self.tools, self.state = [self.add], lambda: self.add("state")
            def add(self, item):
                return item
        def shop():
            made = Shop()
            made.add("set-up")
            yield made
    """
    project.write("world.py", source)
    target = project.agent("def handle(text, ctx): return ctx.environment.add(text)", environment="world:shop")
    assert [calls(trial) for trial in project.run(target, *"ab")] == [[("add", {"item": each})] for each in "ab"]
