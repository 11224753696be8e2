"""Import a CSV file in batches. Each batch is a child that retries, and commits, by itself."""

import csv
from pathlib import Path

import asyncpg
from pydantic import BaseModel, Field, ValidationError

from durable import App, Context

app = App()

CREATE_TABLE = "CREATE TABLE IF NOT EXISTS example_contacts (name text, email text)"


class Contact(BaseModel):
    name: str = Field(min_length=1)
    email: str = Field(pattern=r".+@.+")


@app.step("contacts.read")
def read(ctx: Context, config: dict) -> list[dict]:
    """A plain `def` runs in a thread. An output is at most 4 MiB: past that, return line ranges."""
    with Path(config["path"]).open(newline="") as file:
        return [{"line": line, **row} for line, row in enumerate(csv.DictReader(file), 2)]


@app.step("contacts.store", concurrency=4)
async def store(ctx: Context, config: dict) -> dict:
    """Insert the good rows of one batch exactly once, and report the others."""
    good, rejected = [], []
    for row in config["rows"]:
        try:
            contact = Contact.model_validate(row)
            good.append((contact.name, contact.email))
        except ValidationError:
            rejected.append(row["line"])

    async def insert(db: asyncpg.Connection) -> None:
        await db.executemany("INSERT INTO example_contacts VALUES ($1, $2)", good)

    await ctx.once("insert", insert)
    return {"stored": len(good), "rejected": rejected}


@app.step("contacts.report")
async def report(ctx: Context) -> dict:
    batches = ctx.output("batches")
    done = [result for result in batches["results"] if result]
    return {
        "stored": sum(result["stored"] for result in done),
        "rejected_lines": [line for result in done for line in result["rejected"]],
        "failed_batches": [error["index"] for error in batches["errors"]],
    }
