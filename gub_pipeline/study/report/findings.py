"""What the results say, in plain words. A difference is claimed only if a paired test backs it."""

from collections.abc import Iterable, Iterator

from gub_pipeline.core.models import SIMPLE_RULES
from gub_pipeline.study.figures import HEADLINE, Json
from gub_pipeline.study.report.formats import PValue

LEVEL = 0.05


def findings(results: Json) -> list[str]:
    """Paragraphs, the main one first."""
    parts = (_choice, _scope, _behaviors, _paper, _sweeps, _luck, _left_out)
    return [words for part in parts if (words := " ".join(part(results)))]


def _choice(results: Json) -> Iterator[str]:
    models, name = results["models"], results["best"]
    best, others = models[name], _rivals(results)
    if results["synthetic"]:
        yield "On this synthetic data, which says nothing of real users:"
    clear = [each for each in others if models[each]["p_against_best"] < LEVEL]
    level = [each for each in others if each not in clear]
    rule = next((each for each in level if each in SIMPLE_RULES), None)
    if not best["validation"]:
        yield f"The log is too small for validation, so {name} is only the safe choice."
    elif not others:
        yield f"Only {name} was measured. Add models to compare it with."
    elif rule and name not in SIMPLE_RULES:
        yield f"{name} does best on validation, but is not shown to beat {rule}, a simple rule."
    elif "ablation" in results:
        yield f"Use {name}. It does best on validation."
    else:
        yield f"{name} does best on validation."
    chosen = "what" if results["protocol"] == "last" else "one or more of the five items that"
    hits, users = best["full"]["hr_at_10"], results["test"]["users_scored"]
    yield (
        f"On the test, its top 10 of the whole catalogue holds {chosen} the user went on to choose "
        f"for {hits:.1%} of {users:,} users (NDCG@10 {_score(best):.3f})."
    )
    ahead = [each for each in clear if _score(models[each]) > _score(best)]
    if ahead:
        yield f"The test disagrees with validation, though: {_list(ahead)} did clearly better."
    if level:
        yield f"The test cannot tell it apart from {_list(level)}."
    elif others and not ahead:
        second = max(others, key=lambda each: _score(models[each]))
        yield f"That is clearly ahead of the next best, {second} ({_score(models[second]):.3f})."
    if name in SIMPLE_RULES and set(others) - set(SIMPLE_RULES):
        yield f"{name} is a simple rule that needs no training."


def _rivals(results: Json) -> list[str]:
    """All but the best. On a log of one behaviour, a "+" variant is its plain form again."""
    names, merges = results["by_validation"], len(results["data"]["behaviors"]) > 1
    return [n for n in names[1:] if merges or not (n.endswith("+") and n[:-1] in names)]


def _scope(results: Json) -> Iterator[str]:
    if "ablation" not in results:
        yield "It is published only if it passes the gate: “gub status” shows the champion."
    elif results["protocol"] == "last":
        yield "That is for each user's next item. For lists that must last, such as an export,"
        yield "study again with --set protocol=time. A run weighs both, and may choose another."


def _behaviors(results: Json) -> Iterator[str]:
    if "ablation" not in results:
        return
    if len(results["data"]["behaviors"]) == 1:
        yield "The log has one behaviour, so there is no second one to weigh."
        return
    target, models = results["target"], results["models"]
    rows = {tuple(row["behaviors"]): row for row in results["ablation"]}
    if alone := rows.get((target,)):
        whole = results["ablation"][0]
        verb = _verdict(whole, alone, alone["p"], "help", "harm", "make no clear difference to")
        yield (
            f"The behaviours other than “{target}” {verb} gub: NDCG@10 is {_score(whole):.3f} "
            f"with them and {_score(alone):.3f} without ({_p(alone['p'])})."
        )
        for name in whole["behaviors"] if len(whole["behaviors"]) > 2 else ():
            row = rows.get(tuple(each for each in whole["behaviors"] if each != name))
            if row and name != target and row["p"] < LEVEL:
                verb = _verdict(row, whole, row["p"], "raises", "lowers", "")
                yield f"Leaving out “{name}” {verb} it to {_score(row):.3f}."
    verdicts = [
        _verdict(own, models[name[:-1]], own["p_against_plain"], "helps", "harms", "")
        for name, own in models.items()
        if "p_against_plain" in own
    ]
    if verdicts:
        yield (
            f"Of the baselines that were tried both ways ({len(verdicts)}), merging all behaviours "
            f"into one clearly helps {verdicts.count('helps')} and harms {verdicts.count('harms')}."
        )


def _paper(results: Json) -> Iterator[str]:
    models = results["models"]
    for row in results["improvement"][:1]:
        cell = row["full"][HEADLINE]
        own, rival = models[row["model"]], models[cell["baseline"]]
        verb = _verdict(own, rival, cell["p"], "beats", "loses to", "cannot be told apart from")
        yield (
            f"{row['model']} {verb} the best of {row['over']}, {cell['baseline']}: NDCG@10 is "
            f"{_score(own):.3f} against {_score(rival):.3f} ({_p(cell['p'])})."
        )
        if (cell := row["sampled"][HEADLINE])["gain"] is not None:
            yield (
                f"Among 100 sampled items, as the paper ranks, it is {abs(cell['gain']):.1%} "
                f"{'below' if cell['gain'] < 0 else 'above'} {cell['baseline']} ({_p(cell['p'])})."
            )


def _sweeps(results: Json) -> Iterator[str]:
    points = [point for each in results.get("sweeps", {}).values() for point in each]
    if len({(point["dim"], point["margin"]) for point in points}) > 1:
        best = max(points, key=lambda point: point["validation"])
        yield f"In the sweeps, validation favours gub.dim={best['dim']} and"
        yield f"gub.margin={best['margin']:g}."


def _luck(results: Json) -> Iterator[str]:
    drawn = [own for own in results["models"].values() if "epochs" in own.get("settings", ())]
    if drawn and all(own["seeds"] == 1 for own in drawn):
        yield "Each model ran once, so a small difference between trained ones may be luck,"
        yield "whatever its p. More seeds (--seeds) allow for that."


def _left_out(results: Json) -> Iterator[str]:
    reasons = results.get("left_out", {}) | results.get("ablation_left_out", {})
    for reason in dict.fromkeys(reasons.values()):
        names = "; ".join(name for name in reasons if reasons[name] == reason)
        yield f"Left out, {names}: {reason}"


def _score(own: Json) -> float:
    return float(own["full"][HEADLINE])


def _verdict(one: Json, other: Json, p: float, higher: str, lower: str, level: str) -> str:
    return level if p >= LEVEL else higher if _score(one) > _score(other) else lower


def _p(value: float) -> str:
    return f"p = {PValue(value)}".replace("= <", "<")


def _list(names: Iterable[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last
