"""`afa serve` as a CDS Hooks service, on stays of PhysioNet 2012 that are turned into FHIR.

python -m benchmarks.hooks [POLICY_FOLDER] [--stays 100] [--calls 300]

A folder that does not exist gets a policy that is trained on set A. The stays are from set B. The
server checks a signed token and writes its log for every call.
"""

import argparse
import json
import lzma
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import httpx
import jwt
import numpy as np
import polars as pl
import psutil
from cryptography.hazmat.primitives.asymmetric import ec

import afa
from benchmarks.cells import print_table, verdict

EXAMPLE = Path(__file__).parents[1] / "examples/physionet2012"
RECORDS = Path(os.environ["AFA_DATA"], "physionet2012")
OBSERVATIONS, MOST_MILLISECONDS, CLIENTS = 200, 100, 32
SEEN_HOURS = 47  # a stay is called half an hour later, while its window is still open
URL, ISSUER, ROUTE = "https://afa.example", "https://records.example", "/cds-services/afa"
LOCAL = "urn:example:physionet"
PRICES = pl.read_csv(EXAMPLE / "prices.csv").with_columns(
    pl.col("code").fill_null(f"{LOCAL}|" + pl.col("column"))
)
TESTS = {row["column"]: row for row in PRICES.to_dicts()}
# Units that are sent in place of the price list's, with how to get them.
OTHER_UNITS = {
    "Glucose": ("g/L", 0.01, 0),
    "WBC": ("10*9/L", 1, 0),
    "HR": ("{beats}/min", 1, 0),
    "Temp": ("[degF]", 1.8, 32),
}


def train(folder: Path, **keys: object) -> None:
    afa.fit(
        RECORDS / "Outcomes-a.txt",
        "In-hospital_death",
        results=RECORDS / "set-a.csv.xz",
        prices=PRICES,
        penalties=EXAMPLE / "penalties.csv",
        at="24h",
        headings={"end": ""},
        missing=[-1],
        columns={"ICUType": "categorical"},
        **keys,
    ).save(folder)


def observation(name: str, value: float | None, moment: datetime) -> dict:
    test = TESTS.get(name, {"code": f"{LOCAL}|{name}", "unit": None})
    unit, scale, shift = OTHER_UNITS.get(name, (test["unit"], 1, 0))
    system, _, code = test["code"].split(";")[0].rpartition("|")
    found: dict = {"dataAbsentReason": {"coding": [{"code": "not-performed"}]}}
    if value is not None and name == "ICUType":
        found = {"valueCodeableConcept": {"coding": [{"code": f"{value:g}"}]}}
    elif value is not None:
        found = {"valueQuantity": {"value": value * scale + shift, "code": unit or "1"}}
    coding = [{"system": system or "http://loinc.org", "code": code}]
    about = {"resourceType": "Observation", "status": "final", "code": {"coding": coding}}
    return {"resource": about | found | {"effectiveDateTime": moment.isoformat()}}


def request_of(stay: pl.DataFrame) -> dict:
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=SEEN_HOURS + 0.5)
    name, first = str(stay["RecordID"][0]), dict(stay.select("Parameter", "Value").rows()[::-1])
    born = start.date().replace(year=start.year - int(first["Age"]), day=1)
    gender = {1: "male", 0: "female"}.get(first["Gender"], "unknown")
    results = stay.filter(~pl.col("Parameter").is_in(["RecordID", "Age", "Gender"]))
    entries = [
        observation(test, None if value == -1 else value, start + timedelta(minutes=minutes))
        for test, value, minutes in results.select("Parameter", "Value", "minutes").rows()
    ]
    patient = {"resourceType": "Patient", "id": name, "gender": gender, "birthDate": str(born)}
    return {
        "hook": "patient-view",
        "hookInstance": str(uuid4()),
        "context": {"userId": "Practitioner/1", "patientId": name, "encounterId": name},
        "prefetch": {
            "patient": patient,
            "encounter": {"resourceType": "Encounter", "period": {"start": start.isoformat()}},
            "observations": {"resourceType": "Bundle", "type": "searchset", "entry": entries},
        },
    }


class Server:
    def __init__(self, address: str, key: ec.EllipticCurvePrivateKey, pid: int) -> None:
        limits = httpx.Limits(max_connections=CLIENTS)
        self._client = httpx.Client(base_url=address, timeout=60, trust_env=False, limits=limits)
        self._key, self.process = key, psutil.Process(pid)

    def call(self, body: bytes) -> tuple[httpx.Response, float]:
        """With its milliseconds."""
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": URL + ROUTE, "iat": now, "exp": now + 300}
        token = jwt.encode(claims | {"jti": str(uuid4())}, self._key, "ES384", {"kid": "1"})
        start = time.perf_counter()
        answer = self._client.post(
            ROUTE, content=body, headers={"Authorization": f"Bearer {token}"}
        )
        return answer, 1000 * (time.perf_counter() - start)

    def decision(self, request: dict) -> str | None:
        """A suggested test that the stay lacks cannot be had, as `afa predict` takes it."""
        while cards := self.call(json.dumps(request).encode())[0].json()["cards"]:
            if "suggestions" not in cards[-1]:
                return cards[-1]["summary"].split()[-1]
            moment = datetime.now(UTC) - timedelta(minutes=1)
            request["prefetch"]["observations"]["entry"] += [
                observation(action["resource"]["code"]["text"], None, moment)
                for suggestion in cards[-1]["suggestions"]
                for action in suggestion["actions"]
            ]
        return None


@contextmanager
def serving(policy: Path, log: Path) -> Iterator[Server]:
    key, clients = ec.generate_private_key(ec.SECP384R1()), log.with_name("clients.json")
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "1"}
    clients.write_text(json.dumps({"url": URL, "clients": [{"iss": ISSUER, "keys": [public]}]}))
    command = [sys.executable, "-m", "pipeline.cli", "serve", policy, "--port", "0"]
    command += ["--log", log, "--clients", clients]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().split()[1], key, process.pid)
        finally:
            process.terminate()


def speed(server: Server, requests: list[dict], calls: int, log: Path) -> list[list[str]]:
    bodies = []
    for request in requests:
        entries = request["prefetch"]["observations"]["entry"]
        if len(entries) >= OBSERVATIONS:  # keep the first few, and others from the whole stay
            kept = np.r_[:3, np.linspace(3, len(entries) - 1, OBSERVATIONS - 3).astype(int)]
            bundle = {"resourceType": "Bundle", "entry": [entries[place] for place in kept]}
            prefetch = request["prefetch"] | {"observations": bundle}
            bodies.append(json.dumps(request | {"prefetch": prefetch}).encode())
    bodies = [bodies[call % len(bodies)] for call in range(calls)]
    cpu = sum(server.process.cpu_times()[:2])
    median, p99 = np.percentile([server.call(body)[1] for body in bodies], [50, 99])
    cpu = 1000 * (sum(server.process.cpu_times()[:2]) - cpu) / calls
    before = len(log.read_bytes().splitlines())
    with ThreadPoolExecutor(CLIENTS) as pool:
        errors = sum(answer.status_code != 200 for answer, _ in pool.map(server.call, bodies))
    lost = calls - len([json.loads(line) for line in log.read_bytes().splitlines()[before:]])
    return [
        [
            f"{OBSERVATIONS} observations, alone: p99 ≤ {MOST_MILLISECONDS} ms",
            f"{p99:.0f} ms (median {median:.0f} ms; {cpu:.0f} ms of CPU a call)",
            verdict(p99 <= MOST_MILLISECONDS),
        ],
        [
            f"{CLIENTS} clients: no error or lost log line",
            f"{errors} errors and {lost} lost lines in {calls:,} calls",
            verdict(not (errors or lost)),
        ],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", metavar="POLICY_FOLDER", nargs="?", type=Path)
    parser.add_argument("--stays", type=int, default=100)
    parser.add_argument("--calls", type=int, default=300)
    arguments = parser.parse_args()
    stays = pl.read_csv(RECORDS / "Outcomes-b.txt").head(arguments.stays).select("RecordID")
    clock = pl.col("Time").str.split(":").cast(pl.List(pl.Int64))
    with lzma.open(RECORDS / "set-b.csv.xz") as file:
        results = pl.read_csv(file, schema_overrides={"Value": pl.Float64})
    results = results.join(stays, on="RecordID", maintain_order="left").drop_nulls()
    results = results.with_columns(minutes=60 * clock.list.first() + clock.list.last())
    results = results.filter(pl.col("minutes") <= 60 * SEEN_HOURS)
    with tempfile.TemporaryDirectory() as scratch:
        policy, log = arguments.policy or Path(scratch) / "policy", Path(scratch) / "log.jsonl"
        if not policy.exists():
            train(policy)
        expected = afa.load(policy).predict(stays, results=results.drop("minutes"))
        requests = [request_of(results.filter(RecordID=stay)) for stay in stays["RecordID"]]
        with serving(policy, log) as server:
            decisions = [server.decision(request) for request in requests]
            last = {line["case"]: line for line in map(json.loads, log.read_text().splitlines())}
            rows = speed(server, requests, arguments.calls, log)
    estimates = expected["decision"].fill_null(0)  # an alert withholds a negative one
    equal = sum(one == str(other) for one, other in zip(decisions, estimates, strict=True))
    risks = [line.get("probabilities", {}).get("1", np.nan) for line in last.values()]
    apart = np.nanmax(np.abs(risks - expected["probability_1"].to_numpy()))
    found = f"{equal:,} of {len(stays):,}, and {decisions.count(None)} without a card"
    found += f"; probabilities within {apart:.1g}"
    rows.append(["Decisions equal `afa predict`'s", found, verdict(equal == len(stays))])
    print_table("CDS Hooks", ["Target", "Measured", "Met"], rows)


if __name__ == "__main__":
    main()
