"""The commands that run a saved policy. Each imports what it needs when it runs."""

import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pipeline.serving.arguments import add_names, add_policy_arguments, add_reading_arguments


class Predict:
    @staticmethod
    def add_arguments(parser: ArgumentParser) -> None:
        add_policy_arguments(parser)
        add = parser.add_argument
        add("cases", metavar="CASES", type=Path, help="a table; or an image, a folder or an npz")
        add("--out", metavar="FILE", type=Path, required=True, help="a .csv, .tsv or .parquet file")
        add_names(parser, "--keep", "COLUMN", help="copy these, such as an id, to the result")
        add_names(parser, "--known", "COLUMN", help="columns or panels in the chart, and so free")
        add_reading_arguments(parser)

    @staticmethod
    def run(arguments: Namespace) -> None:
        from afa.batch import predict
        from afa.saved import load
        from pipeline.serving.result_file import destination, write_results

        target = destination(arguments.out, arguments.cases, arguments.results, arguments.policy)
        policy = load(arguments.policy, trusted=arguments.trust)
        results = predict(
            policy,
            arguments.cases,
            budget=arguments.budget,
            confidence=arguments.confidence,
            keep=arguments.keep,
            known=arguments.known,
            width=arguments.width,
            allow=arguments.allow,
            encoding=arguments.encoding,
            results=arguments.results,
        )
        write_results(results, target)
        spent = results["spent"].to_numpy().mean()
        print(f"Wrote {arguments.out}. Cases: {len(results):,}. Mean spend: {spent:,.2f}.")


class Evaluate:
    @staticmethod
    def add_arguments(parser: ArgumentParser) -> None:
        add_policy_arguments(parser)
        add = parser.add_argument
        add("table", metavar="TABLE", type=Path, help="the policy's columns, and known outcomes")
        add("--out", metavar="DIR", type=Path, required=True, help="for report.html, metrics.json")
        add("--label", metavar="COLUMN", help="the outcome's column (default: as in training)")
        add("--group", metavar="COLUMN", help="each row's patient (default: found as in training)")
        add("--log", metavar="FILE", type=Path, help="of `afa serve`; TABLE then has the outcomes")
        add_names(parser, "--by", "COLUMN", help="also report subgroups by these, such as sex")
        add_reading_arguments(parser)

    @staticmethod
    def run(arguments: Namespace) -> None:
        from afa.policy import limited, method_of
        from afa.reading.files.sources import read_table
        from afa.running.limits import SensitivityWarning
        from afa.running.validating import read_labelled, validate
        from pipeline.report.validation import WRITER, summary, write_evaluation
        from pipeline.serving.log import is_log
        from pipeline.serving.messages import load_identified
        from pipeline.serving.pilot import CASE_ID, PATIENT, Pilot
        from pipeline.system.outputs import checked_output, keep_private, signed_by

        inputs = [arguments.policy, arguments.table, arguments.results, arguments.log]
        keep_private(inputs)
        report, metrics = (
            checked_output(arguments.out / name, inputs, signed_by(WRITER))
            for name in ("report.html", "metrics.json")
        )
        policy, identity = load_identified(arguments.policy, arguments.trust)
        limits = {key: getattr(arguments, key) for key in ("budget", "confidence", "width")}
        source, group, pilot = arguments.table, arguments.group, None
        if log := arguments.log or (is_log(source) and source):
            schema = method_of(policy).schema
            pilot, label = Pilot(log, schema, identity.id), arguments.label or schema.label
            outcomes = arguments.log and read_table(
                source, expected=[CASE_ID, label], encoding=arguments.encoding
            )
            group = group or PATIENT
            source = pilot.table(outcomes, label, [*arguments.by, group])
            limits = pilot.limits if set(limits.values()) == {None} else limits
        method, _ = limited(policy, None, limits["confidence"], limits["width"])
        table = read_labelled(
            method,
            source,
            label=arguments.label,
            by=arguments.by,
            group=group,
            allow=arguments.allow,
            encoding=arguments.encoding,
            results=arguments.results,
            outcomes="optional",
        )
        # The summary says so itself when a budget breaks the promise.
        with warnings.catch_warnings(action="ignore", category=SensitivityWarning):
            found = validate(method, policy.name, table, limits["budget"])
        write_evaluation(found, arguments.table.name, report, metrics, pilot)
        print(summary(found), *(pilot.sentences() if pilot else ()), sep="\n")
        print(f"Wrote {arguments.out / report.name} and {arguments.out / metrics.name}.")


class Ask:
    @staticmethod
    def add_arguments(parser: ArgumentParser) -> None:
        add_policy_arguments(parser)
        add_names(parser, "--known", "COLUMN=VALUE", help="results in the chart, and so free")

    @staticmethod
    def run(arguments: Namespace) -> None:
        from afa.policy import limited
        from pipeline.serving.dialogue import Dialogue
        from pipeline.serving.messages import load_identified

        policy, identity = load_identified(arguments.policy, arguments.trust)
        method, budget = limited(policy, arguments.budget, arguments.confidence, arguments.width)
        Dialogue(method, budget, identity).run(arguments.known)


class Serve:
    @staticmethod
    def add_arguments(parser: ArgumentParser) -> None:
        add_policy_arguments(parser)
        add = parser.add_argument
        add("--port", type=int, default=8000, help="0 for any free one (default: 8000)")
        add("--host", default="127.0.0.1", help="where to listen (default: this machine only)")
        add("--clients", metavar="FILE", type=Path, help="the keys of those who may call")
        add("--log", metavar="FILE", type=Path, help="append each case and its advice to this file")
        add("--silent", action="store_true", help="advise nobody, and only write the --log")
        add("--window", metavar="TIME", help="how old a result in a hook may be (default: 24h)")

    @staticmethod
    def run(arguments: Namespace) -> None:
        from afa.core.errors import InputError
        from afa.policy import method_of
        from afa.reading.records.times import read_duration
        from pipeline.serving.clients import Clients
        from pipeline.serving.log import Log
        from pipeline.serving.messages import load_identified
        from pipeline.serving.service import Service
        from pipeline.serving.web import PAGE_FOLDER, serve

        if arguments.silent and not arguments.log:
            raise InputError("--silent would advise nobody and keep nothing; give --log FILE too")
        window = arguments.window and read_duration(arguments.window, "--window")
        if window == 0:
            raise InputError("--window: no result is that new. Give a time such as 24h.")
        policy, identity = load_identified(arguments.policy, arguments.trust)
        if arguments.log and method_of(policy).schema.image:
            raise InputError("this policy is for images, and --log is for tables")
        clients = arguments.clients and Clients(arguments.clients)
        service = Service(
            policy,
            identity,
            budget=arguments.budget,
            confidence=arguments.confidence,
            width=arguments.width,
            log=arguments.log and Log(arguments.log, [arguments.policy], PAGE_FOLDER),
            silent=arguments.silent,
        )
        serve(service, arguments.host, arguments.port, clients, window)
