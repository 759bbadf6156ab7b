"""Steers Gazebo's vehicles. It runs on Gazebo's own Python, and speaks JSON lines to mission.py.

In: {"vehicle": NAME, "path": [[east, north, up], …]}. Out: {"vehicle": NAME, "fix": [lat, lon, altitude], "time": …}
from each GNSS receiver, and {"vehicle": NAME, "reached": goal} at the end of a path.
"""

import json
import signal
import sys
import threading
import time
from math import atan2, cos, hypot, remainder, sin, tau

from gz.msgs.navsat_pb2 import NavSat
from gz.msgs.odometry_pb2 import Odometry
from gz.msgs.twist_pb2 import Twist
from gz.transport import Node

FLYING, CLIMBING, DRIVING, CLOSE = 5.0, 2.5, 2.5, 1.0
speaking = threading.Lock()


def say(**line: object) -> None:
    with speaking:
        print(json.dumps(line), flush=True)


def clamp(value: float, limit: float) -> float:
    return max(-limit, min(limit, value))


class Pilot:
    def __init__(self, node: Node, name: str) -> None:
        self.name, self.path, self._reached = name, [], None
        self._commands = node.advertise(f"/{name}/velocity", Twist)
        node.subscribe(Odometry, f"/{name}/pose", self._steer)
        node.subscribe(NavSat, f"/{name}/gnss", self._report)

    def _report(self, fix: NavSat) -> None:
        say(vehicle=self.name, fix=[fix.latitude_deg, fix.longitude_deg, fix.altitude], time=time.time())

    def _steer(self, odometry: Odometry) -> None:
        if not (path := self.path):
            return
        goal = path[0]
        place, turn = odometry.pose.position, odometry.pose.orientation
        yaw = atan2(2 * (turn.w * turn.z + turn.x * turn.y), 1 - 2 * (turn.y**2 + turn.z**2))
        east, north, up = goal[0] - place.x, goal[1] - place.y, goal[2] - place.z
        away, bearing, command = hypot(east, north), remainder(atan2(north, east) - yaw, tau), Twist()
        if self.name.startswith("uav"):
            speed = min(FLYING, 0.7 * away) if place.z > 2 else 0
            command.linear.x, command.linear.y = speed * cos(bearing), speed * sin(bearing)
            command.linear.z = clamp(up, CLIMBING)
        elif away > CLOSE / 2:
            command.linear.x, command.angular.z = min(DRIVING, away) * max(0, cos(bearing)), clamp(2 * bearing, 1)
        self._commands.publish(command)
        if hypot(away, up) < CLOSE and len(path) > 1:
            path.pop(0)
        elif hypot(away, up) < CLOSE and goal is not self._reached:
            self._reached = goal
            say(vehicle=self.name, reached=goal)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    node = Node()
    pilots = {name: Pilot(node, name) for name in sys.argv[1:]}
    for order in map(json.loads, sys.stdin):
        pilots[order["vehicle"]].path = order["path"]
