"""No other process can use the engine that this one started."""

import socket
import stat
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from pysail.spark import SparkConnectServer
from pyspark.sql import is_remote

from novapay_assets.lake.engine import private_port

# A client that reads the greeting that an HTTP/2 server sends first,
# and keeps reading until it is disconnected.
EARLY_CLIENT = """
import socket, sys
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
print("served" if connection.recv(1000) else "ignored", flush=True)
while connection.recv(1000):
    pass
print("disconnected")
"""


def test_the_engine_serves_only_the_process_that_started_it(spark):
    if not is_remote():
        environment = spark.sparkContext._jvm.org.apache.spark.SparkEnv.get()
        assert environment.securityManager().isAuthenticationEnabled()
        assert spark.sparkContext.uiWebUrl is None
        shuffle_files = Path(str(environment.blockManager().diskBlockManager().localDirs()[0]))
        assert stat.S_IMODE(shuffle_files.parent.stat().st_mode) == 0o700
        return
    channels = spark.client._builder
    address = ("127.0.0.1", int(channels.endpoint.rpartition(":")[2]))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)
    with pytest.raises(OSError, match="already in use"):
        socket.create_server(address)
    # PySpark opens a second channel for a cloned session, which must still work.
    with channels.toChannel() as second_channel:
        grpc.channel_ready_future(second_channel).result(60)
    assert spark.range(3).mapInArrow(lambda batches: batches, "id long").count() == 3


def test_a_client_that_connected_before_the_port_closed_is_disconnected():
    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    address = server.listening_address
    command = [sys.executable, "-c", EARLY_CLIENT, str(address[1])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline() == "served\n"
            with private_port.close(address):
                assert client.communicate(timeout=60)[0] == "disconnected\n"
        finally:
            client.kill()
    server.stop()
