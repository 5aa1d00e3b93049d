"""Serves the Python original for the load generator: original.py PORT FOLDER."""

import sys
from contextlib import asynccontextmanager
from collections.abc import AsyncIterator

import uvicorn
from artifactr import Artifact, Runner, Session, Workspaces
from artifactr.core import UserActor
from artifactr.fastapi import artifactr_router
from artifactr.sql import SqlStorage, create_sqlite_engine, migrate
from fastapi import FastAPI
from pydantic_ai import Agent
from starlette.requests import HTTPConnection


class Doc(Artifact):
    text: str = ""


async def everyone_is_one_user(_: HTTPConnection) -> tuple[str, UserActor]:
    return "bench", UserActor(id="writer")


@asynccontextmanager
async def with_tables(_: FastAPI) -> AsyncIterator[None]:
    await migrate(database)
    yield


port, folder = sys.argv[1:]
database = create_sqlite_engine(f"sqlite+aiosqlite:///{folder}/original.db")
idle_runner = Runner(Agent("test", deps_type=Session[None]), app=None)
routes = artifactr_router(Workspaces(SqlStorage(database), types=[Doc]), idle_runner, resolve_actor=everyone_is_one_user)
server = FastAPI(lifespan=with_tables)
server.include_router(routes, prefix="/v1")
uvicorn.run(server, port=int(port), log_level="error", backlog=4096)
