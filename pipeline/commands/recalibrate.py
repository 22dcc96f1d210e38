"""`afa recalibrate`: a new policy from an old one and a small labelled table."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from afa.core.errors import InputError
from pipeline.serving.arguments import add_reading_arguments, add_trust_argument


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("policy", metavar="POLICY", type=Path, help="a policy's folder, which stays as it is")
    add("table", metavar="TABLE", type=Path, help="the new site's or year's cases, with outcomes")
    add("--out", metavar="POLICY", type=Path, required=True, help="a folder for the new policy")
    add("--label", metavar="COLUMN", help="the outcome's column (default: as in training)")
    add("--group", metavar="COLUMN", help="each row's patient (default: found as in training)")
    add_reading_arguments(parser)
    add_trust_argument(parser)


def run(arguments: Namespace) -> None:
    from afa.saved import load
    from afa.storage.policy_folder import checked_policy_folder, policy_id

    policy, out = load(arguments.policy, trusted=arguments.trust), arguments.out
    target = checked_policy_folder(out)
    if policy_id(target) or target.is_relative_to(arguments.policy.resolve()):
        raise InputError(f"--out {out} is a policy, or lies in this one; choose a new folder")
    policy.recalibrate(
        arguments.table,
        label=arguments.label,
        group=arguments.group,
        allow=arguments.allow,
        encoding=arguments.encoding,
        results=arguments.results,
    ).save(out)
    print(f"Wrote policy {policy_id(target)} to {out}. Check it on other rows with `afa evaluate`.")
