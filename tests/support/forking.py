"""A program that forks while eight threads submit. It prints each id that it was given."""

import contextlib
import gc
import logging
import os
import signal
import sys
import threading
import time

from runnerq import Activity, SyncClient, events

Note = Activity("note", input=str)


class Locking:
    """Holds a lock on the client's thread for much of the time, as a metrics library might."""

    def __init__(self):
        self._lock = threading.Lock()

    def around_submit(self, submission):
        with self._lock:
            time.sleep(0.001)
        return contextlib.nullcontext()


def send(client, sender):
    os.write(1, f'{client.submit(Note, sender).id} "{sender}"\n'.encode())


def keep_sending(client, sender, enough):
    send(client, sender)
    while not enough.is_set():
        send(client, sender)
    send(client, sender)


def be_a_child(client, number, heard, unsubscribe):
    signal.alarm(60)
    heard.clear()
    for sent in range(3):
        if sent == number:
            unsubscribe()
        send(client, f"child{number}")
    assert len(heard) == number, heard
    if number % 2:
        client.close()
    gc.collect()
    sys.exit()  # with finalisers, which must leave the parent's connections alone


def main(dsn):
    logging.basicConfig()
    client = SyncClient(dsn, plugins=[])
    client.observe(Locking())
    heard = []
    unsubscribe = client.on(events.ActivitySubmitted, heard.append)
    enough = threading.Event()
    threads = [
        threading.Thread(target=keep_sending, args=(client, f"thread{n}", enough), daemon=True)
        for n in range(8)
    ]
    for thread in threads:
        thread.start()
    children = [os.fork() or be_a_child(client, number, heard, unsubscribe) for number in range(4)]
    codes = [os.waitpid(child, 0)[1] for child in children]
    enough.set()
    for thread in threads:
        thread.join()
    assert codes == [0] * 4, codes
    heard.clear()
    send(client, "thread0")
    assert len(heard) == 1, "a child's unsubscribing is its own"


if __name__ == "__main__":
    main(sys.argv[1])
