"""Entering a worksheet's answers in the ledger."""

from collections import defaultdict

from afa.budgeted.study.answers import Answer
from afa.budgeted.study.ledger import Ledger
from afa.budgeted.study.result_cells import Reply
from afa.budgeted.study.table import StudyTable
from afa.reading.tables.spelling import listing, name_key, quote, value_key


def receive(answers: list[Answer], table: StudyTable, ledger: Ledger, notes: list[str]) -> None:
    """Keep the results, and close the orders that will have none. `Accounts` then pays.

    The same sheet may come again: only what differs changes anything.
    """
    columns_of = {
        name_key(feature.name): table.headings(i) for i, feature in enumerate(table.schema.features)
    }
    by_order = defaultdict(list)
    for answer in answers:
        by_order[answer.order.number].append(answer)
        _keep(answer, ledger, notes)
    closed: dict[Reply, list[int]] = defaultdict(list)
    for number, given in by_order.items():
        order, replies = given[0].order, {answer.reply for answer in given}
        if order.state != "open":
            continue
        blank = [c for c in columns_of[order.feature] if all(a.column != c for a in given)]
        if any(isinstance(reply, str) for reply in replies):
            if blank:
                notes.append(
                    f"Warning: order {number} has no result for {listing(blank)}. The panel is "
                    "paid for; hand the sheet in again when the rest has come."
                )
        elif Reply.CANCELLED in replies:
            ledger.cancel(order)
            closed[Reply.CANCELLED].append(number)
        elif blank:
            notes.append(f"Warning: order {number} stays open for {listing(blank)}.")
        else:
            ledger.refuse(order)
            closed[Reply.UNAVAILABLE].append(number)
    for reply, numbers in closed.items():
        which = f"order{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"
        notes.append(f"Recorded as {reply.value}, at no cost: {which}.")


def _keep(answer: Answer, ledger: Ledger, notes: list[str]) -> None:
    order, reply = answer.order, answer.reply
    results = ledger.results.get(name_key(answer.column), {})
    old, what = results.get(order.case), f"{answer.column} of order {order.number}"
    if isinstance(reply, str):
        if old is not None and value_key(old) != value_key(reply):
            notes.append(f"Corrected {what} from {quote(old)} to {quote(reply)}.")
        ledger.results[name_key(answer.column)] = results | {order.case: reply}
    elif old is not None and order.state == "paid":
        del results[order.case]
        notes.append(f"Warning: {what}, {quote(old)}, is withdrawn. It stays paid for.")
