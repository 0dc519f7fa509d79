"""A plugin with a macro and a trigger."""

import asyncio
import os
from datetime import UTC, datetime

from airflow.plugins_manager import AirflowPlugin
from airflow.triggers.base import BaseTrigger, TriggerEvent


def shout(text):
    return text.upper()


class Shouting(AirflowPlugin):
    name = "shouting"
    macros = (shout,)


class GateTrigger(BaseTrigger):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def serialize(self):
        return "gates.GateTrigger", {"path": self.path}

    async def run(self):
        if self.path.endswith("broken"):
            raise OSError("the hinge is off")
        while not os.path.exists(self.path):
            await asyncio.sleep(0.05)
        loop = [os.getpid(), id(asyncio.get_running_loop())]
        yield TriggerEvent({"at": datetime.now(UTC), "loop": loop})
