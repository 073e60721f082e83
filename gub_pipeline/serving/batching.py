"""Answering together the requests that arrive together, which costs little more than one."""

import asyncio

from gub_pipeline.core.recommender import Query, Recommendation, Recommender

Waiting = tuple[Query, "asyncio.Future[list[Recommendation]]"]


class Batcher:
    """Nothing waits for a batch to fill: it is whatever arrived while the last one was scored."""

    def __init__(self) -> None:
        self.waiting: dict[Recommender, list[Waiting]] = {}

    async def answer(self, recommender: Recommender, query: Query) -> list[Recommendation]:
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self._flush)
        future = loop.create_future()
        self.waiting.setdefault(recommender, []).append((query, future))
        found: list[Recommendation] = await future
        return found

    def _flush(self) -> None:
        batches, self.waiting = self.waiting, {}
        for recommender, batch in batches.items():
            _settle(recommender, [each for each in batch if not each[1].cancelled()])


def _settle(recommender: Recommender, batch: list[Waiting]) -> None:
    try:
        answers = recommender.answer([query for query, _ in batch])
    except Exception as error:
        if len(batch) == 1:
            batch[0][1].set_exception(error)
            return
        for each in batch:  # one bad request must not fail its neighbours
            _settle(recommender, [each])
    else:
        for (_, future), found in zip(batch, answers, strict=True):
            future.set_result(found)
