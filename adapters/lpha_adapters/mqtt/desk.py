"""Answers `lpha asset` while the service runs."""

import asyncio
import logging
from functools import partial

from lpha_adapters.mqtt.fleet import Fleet
from lpha_adapters.mqtt.keeper import Keeper
from lpha_adapters.mqtt.topics import check_name
from lpha_adapters.state.requests import Answer, Request
from lpha_stream.errors import InputError

log = logging.getLogger("lpha")

_POLL = 0.5  # seconds


async def answer_requests(fleet: Fleet, keeper: Keeper) -> None:
    while True:
        await asyncio.sleep(_POLL)
        with fleet.contained("lpha asset"):
            for ticket, request in await keeper.requests(fleet.serves):
                answer = await _answer(request, fleet, keeper)
                await keeper.attempt(partial(ticket.reply, answer), "unsaved_answers")


async def _answer(request: Request, fleet: Fleet, keeper: Keeper) -> Answer:
    if request.action == "status":
        # What is on the disk is current for an asset that was put away. A full disk shows in `saved`.
        if asset := fleet.assets.get(request.asset):
            await keeper.save(asset)
        return Answer()
    try:
        asset = fleet.fetch(check_name(request.asset))
        asset.overrule(request.carry_out(asset.monitor, keeper.folder(asset.name)))
    except InputError as error:
        return Answer(refusal=str(error))
    log.warning("%s: %s, as asked. Model version %d is in use.", asset.name, request.action, asset.version)
    await keeper.save(asset)
    fleet.report(asset)
    return Answer(failure=asset.state_error)
