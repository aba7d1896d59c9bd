"""Debian's mosquitto on loopback, and a client that notes all that it hears."""

import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time

import paho.mqtt.client as paho


def wait(condition, within_s=30):
    """Gives the condition's first true value."""
    end = time.monotonic() + within_s
    while not (value := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.02)
    return value


def certificate(folder, name, signer=None, host="localhost"):
    """Writes NAME.crt and NAME.key. With no signer, it is an authority."""
    command = f"""req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
        -subj /CN={name} -keyout {name}.key -out {name}.crt"""
    if signer:
        command += f""" -CA {signer}.crt -CAkey {signer}.key
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{host}"""
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


class Mosquitto:
    """It keeps its port from one start to the next, and nothing else."""

    def __init__(self, folder, *settings, users=None, rights=None):
        """`users` are passwords by name; `rights` is the text of an ACL file."""
        self.folder, self.users, self._process = folder, users or {}, None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        # As root it would change to a user that cannot read the test's folder.
        lines = [f"listener {self.port} 127.0.0.1", "user root", "max_queued_messages 0", *settings]
        lines.append("password_file users" if users else "allow_anonymous true")
        if users:
            (folder / "users").write_text("".join(f"{u}:{p}\n" for u, p in users.items()), "utf-8")
            subprocess.run(["mosquitto_passwd", "-U", folder / "users"], check=True)
        if rights:
            (folder / "rights").write_text(rights)
            lines.append("acl_file rights")
        (folder / "mosquitto.conf").write_text("\n".join(lines) + "\n")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "these tests need a broker: apt install mosquitto"
        with (self.folder / "mosquitto.log").open("w") as log:
            self._process = subprocess.Popen(
                [program, "-c", "mosquitto.conf"], cwd=self.folder, stdout=log, stderr=log
            )
        wait(lambda: " running" in self.log or self._process.poll() is not None)
        assert self._process.poll() is None, self.log
        return self

    @property
    def log(self):
        return (self.folder / "mosquitto.log").read_text()

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def reload(self):
        self._process.send_signal(signal.SIGHUP)


class Listener:
    """Logs in as the broker's first user. A topic is named by what follows the line's name."""

    def __init__(self, broker, root):
        self.messages, self._root, subscribed = [], root, threading.Event()
        client = self._client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, reconnect_on_failure=False
        )
        if broker.users:
            client.username_pw_set(*next(iter(broker.users.items())))
        client.on_message = lambda _, __, m: self.messages.append((m.topic, m.payload))
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", broker.port)
        client.subscribe("#")
        client.loop_start()
        assert subscribed.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()

    def heard(self, topic, **fields):
        topic = f"{self._root}/{topic}"
        found = [json.loads(text) for name, text in list(self.messages) if name == topic]
        return [each for each in found if fields.items() <= each.items()]

    def latest(self, topic):
        return (self.heard(topic) or [{}])[-1]

    def awaited(self, topic, **fields):
        return wait(lambda: self.heard(topic, **fields))[-1]

    def say(self, topic, payload, retain=False):
        text = payload if isinstance(payload, bytes) else json.dumps(payload)
        self._client.publish(f"{self._root}/{topic}", text, 1, retain).wait_for_publish(30)
