"""Sets up and runs OpenStack in the current folder, on SQLite and an in-memory message bus.

stack.py init                        create the databases, which hold no path and can be copied
stack.py configure SERVICE=PORT...   write the services' files and the catalog
stack.py serve SERVICE               run one service until it is killed
"""

import base64
import importlib
import json
import os
import secrets
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import loopback

ADMIN_PASSWORD = "administrator"
REGION = "RegionOne"
NOVA_DATABASES = ["nova_api", "nova_cell0", "nova"]
ETC = Path(sys.prefix) / "etc"
PORTS = Path("ports.json")


@dataclass(frozen=True)
class Service:
    catalog_type: str
    module: str
    # As on most clouds, a service is served under a prefix, which a careless client drops.
    prefix: str
    version: str = ""
    config_name: str = ""


SERVICES = {
    "keystone": Service("identity", "keystone.wsgi.api", "/identity", "/v3"),
    "glance": Service("image", "glance.wsgi.api", "/image", config_name="glance-api"),
    "placement": Service("placement", "placement.wsgi.api", "/placement"),
    "neutron": Service("network", "neutron.wsgi.api", "/network"),
    "nova": Service("compute", "nova.wsgi.osapi_compute", "/compute", "/v2.1"),
    "cinder": Service("block-storage", "cinder.wsgi.api", "/volume", "/v3"),
}


def url(name: str, port: int) -> str:
    return f"http://{loopback.ADDRESS}:{port}{SERVICES[name].prefix}{SERVICES[name].version}"


def config_file(name: str) -> Path:
    return Path(f"{SERVICES[name].config_name or name}.conf").absolute()


def write_configs(ports: dict[str, int]) -> None:
    urls = {f"{name}_url": url(name, port) for name, port in ports.items()}
    auth = {
        "auth_type": "password",
        "auth_url": urls["keystone_url"],
        "username": "admin",
        "password": ADMIN_PASSWORD,
        "project_name": "admin",
        "user_domain_id": "default",
        "project_domain_id": "default",
        "region_name": REGION,
    }
    login = "\n".join(f"{key} = {value}" for key, value in auth.items())
    templates = Path(__file__).parent / "config"
    for name in ports:
        text = "\n".join((templates / f"{part}.conf").read_text() for part in ("common", name))
        config_file(name).write_text(
            Template(text).substitute(urls, service=name, auth=login, folder=Path.cwd(), etc=ETC)
        )
    Path("keys").mkdir(mode=0o700)
    Path("keys/0").write_bytes(base64.urlsafe_b64encode(secrets.token_bytes(32)))


def init() -> None:
    for name in {*SERVICES, *NOVA_DATABASES}:
        with closing(sqlite3.connect(f"{name}.db")) as database:
            database.execute("pragma journal_mode=wal")
    write_configs(dict.fromkeys(SERVICES, 1))
    commands = {
        "nova": [
            "api_db sync",
            "cell_v2 map_cell0 --database_connection sqlite:///nova_cell0.db?timeout=60",
            "cell_v2 create_cell --name cell1",
            "db sync",
        ],
        "keystone": ["db_sync", f"bootstrap --bootstrap-password {ADMIN_PASSWORD} --bootstrap-region-id {REGION}"],
        "neutron": [""],
        "cinder": ["db sync"],
        "glance": ["db_sync"],
        "placement": ["db sync"],
    }

    def run(name: str) -> None:
        for command in commands[name]:
            subprocess.run([sys.executable, __file__, "manage", name, *command.split()], check=True)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run, commands))
    with closing(sqlite3.connect("keystone.db")) as database, database:
        # The services act as admin, and some of their calls need the role `service`.
        database.execute(
            "insert into assignment (type, actor_id, target_id, role_id, inherited) "
            "select type, actor_id, target_id, (select id from role where name = 'service'), inherited "
            "from assignment where type = 'UserProject'"
        )


def manage(name: str, arguments: list[str]) -> None:
    sys.argv[1:] = ["--config-file", str(config_file(name)), *arguments]
    if name == "neutron":
        # Its migrations alter constraints, which SQLite cannot do.
        engine = importlib.import_module("sqlalchemy").create_engine("sqlite:///neutron.db")
        importlib.import_module("neutron.db.migration.models.head").get_metadata().create_all(engine)
    else:
        sys.exit(importlib.import_module(f"{name}.cmd.manage").main())


def configure(ports: dict[str, int]) -> None:
    PORTS.write_text(json.dumps(ports))
    write_configs(ports)
    with closing(sqlite3.connect("keystone.db")) as database, database:
        for name, port in ports.items():
            database.execute(
                "insert into service (id, type, enabled, extra) values (?, ?, 1, ?)",
                (name, SERVICES[name].catalog_type, json.dumps({"name": name})),
            )
            database.executemany(
                "insert into endpoint (id, interface, service_id, url, region_id, enabled, extra) "
                "values (?, ?, ?, ?, ?, 1, '{}')",
                [(f"{name}-{side}", side, name, url(name, port), REGION) for side in ("public", "internal")],
            )


def wait_for(port: int) -> None:
    while True:
        try:
            socket.create_connection((loopback.ADDRESS, port)).close()
            return
        except ConnectionRefusedError:
            time.sleep(0.1)


def start_nova_workers(ports: dict[str, int]) -> None:
    from nova import context, service
    from nova.compute import rpcapi
    from nova.objects import host_mapping

    for name in ("keystone", "placement", "neutron"):
        wait_for(ports[name])
    service.Service.create(binary="nova-conductor", topic="conductor").start()
    service.Service.create(binary="nova-scheduler", topic="scheduler").start()
    service.Service.create(binary="nova-compute", topic="compute", topic_alt=rpcapi.RPC_TOPIC_ALT).start()
    host_mapping.discover_hosts(context.get_admin_context())


def start_cinder_workers() -> None:
    from cinder import service

    service.Service.create(binary="cinder-scheduler").start()
    service.Service.create(binary="cinder-volume", host="localhost@empty", service_name="empty").start()


def nova_revision() -> Any:
    """An application whose reply changes whenever Nova commits a change, and costs next to nothing."""
    from werkzeug.wrappers import Request, Response

    databases = [sqlite3.connect(f"{name}.db", timeout=60, check_same_thread=False) for name in NOVA_DATABASES]

    @Request.application  # type: ignore[untyped-decorator]
    def application(_: Any) -> Any:
        return Response(json.dumps([database.execute("pragma data_version").fetchall() for database in databases]))

    return application


def lock_before_reading(_connection: Any, _cursor: Any, sql: str, parameters: Any, *_: Any) -> tuple[str, Any]:
    """SQLite does not wait for the lock when a transaction turns from reading to writing."""
    return ("BEGIN IMMEDIATE" if sql == "BEGIN" else sql), parameters


def serve(name: str) -> None:
    import sqlalchemy
    from oslo_service import backend
    from werkzeug.exceptions import NotFound
    from werkzeug.middleware.dispatcher import DispatcherMiddleware
    from werkzeug.serving import run_simple

    ports = json.loads(PORTS.read_text())
    os.environ[f"OS_{name.upper()}_CONFIG_DIR"] = os.getcwd()
    os.environ["OS_NEUTRON_CONFIG_FILES"] = "neutron.conf"
    os.environ["OS_NOVA_CONFIG_FILES"] = f"{ETC}/nova/api-paste.ini;nova.conf"
    os.environ["ASGI_WORKERS"] = "1"
    sys.argv[1:] = []
    if name == "cinder":
        sys.argv[1:] = ["--config-file", str(config_file(name))]
        backend.init_backend(backend.BackendType.THREADING)
    sqlalchemy.event.listen(sqlalchemy.engine.Engine, "before_cursor_execute", lock_before_reading, retval=True)
    mounts = {SERVICES[name].prefix: importlib.import_module(SERVICES[name].module).application}
    # The message bus is in memory, so a service's workers share a process with its API.
    if name == "nova":
        start_nova_workers(ports)
        mounts["/revision"] = nova_revision()
    elif name == "cinder":
        start_cinder_workers()
    # When two claims collide, Placement opens a second transaction, which on SQLite waits for its own first.
    threaded = name != "placement"
    run_simple(loopback.ADDRESS, ports[name], DispatcherMiddleware(NotFound(), mounts), threaded=threaded)


def main() -> None:
    os.environ["no_proxy"] = "*"
    os.environ["OS_NOVA_DISABLE_EVENTLET_PATCHING"] = "1"
    os.environ["OS_CINDER_DISABLE_EVENTLET_PATCHING"] = "1"
    loopback.confine()
    match sys.argv[1:]:
        case ["init"]:
            init()
        case ["manage", name, *arguments]:
            manage(name, arguments)
        case ["configure", *pairs]:
            configure({name: int(port) for name, port in (pair.split("=") for pair in pairs)})
        case ["serve", name]:
            serve(name)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
