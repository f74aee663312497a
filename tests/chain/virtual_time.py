"""An event loop whose clock jumps to the next timer, and groups of tasks that can be killed."""

import asyncio
import contextvars
import selectors

CURRENT_HOST = contextvars.ContextVar("host", default=None)


class _SkippingSelector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is blocked"
        self.now += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._time_source = _SkippingSelector()
        super().__init__(self._time_source)

    def time(self):
        return self._time_source.now

    def run_in_executor(self, executor, function, *arguments):
        """A thread would race with the virtual clock, so run `function` at once."""

        async def call():
            return function(*arguments)

        return self.create_task(call())


def get_time():
    return asyncio.get_running_loop().time()


class Host:
    """A machine. Its process is the tasks that descend from `spawn`."""

    is_running = False
    is_partitioned = False  # Its packets to and from the broker are dropped silently.

    def spawn(self, coroutine):
        context = contextvars.copy_context()
        context.run(CURRENT_HOST.set, self)
        return asyncio.create_task(coroutine, context=context)

    async def cancel_tasks(self):
        self.is_running = False
        while tasks := [
            t for t in asyncio.all_tasks() if t.get_context().get(CURRENT_HOST) is self
        ]:
            for task in tasks:
                task.cancel()
            await asyncio.sleep(0)
