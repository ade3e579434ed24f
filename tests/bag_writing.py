"""Small bags for the tests, written with rosbags."""

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore


class BagWriter:
    def __init__(self, path, kind, compressed=False):
        self.ros1, self.connections = kind == "bag", {}
        self.store = get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_HUMBLE)
        if self.ros1:
            self.path = self.file = path.with_suffix(".bag")
            self.writer = rosbag1.Writer(self.path)
            self.writer.chunk_threshold = 20_000
            if compressed:
                self.writer.set_compression(self.writer.CompressionFormat.LZ4)
        else:
            self.path, self.file = path, path / f"{path.name}.{kind}"
            plugin = rosbag2.StoragePlugin["MCAP" if kind == "mcap" else "SQLITE3"]
            self.writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
            if compressed:
                mode, zstd = rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD
                self.writer.set_compression(mode, zstd)

    def __enter__(self):
        self.writer.open()
        return self

    def __exit__(self, *_):
        self.writer.close()

    def make(self, name, *fields):
        return self.store.types[name.replace("/", "/msg/")](*fields)

    def header(self, stamp, frame="camera"):
        time = self.make("builtin_interfaces/Time", *divmod(round(stamp * 1e9), 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, time, frame)

    def write(self, topic, message, time):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        encode = self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], round(time * 1e9), encode(message, kind))

    def image(self, topic, pixels, stamp, encoding="rgb8", time=None, frame="camera"):
        layout = (*pixels.shape[:2], encoding, 0, pixels[0].nbytes, pixels.view("u1").ravel())
        message = self.make("sensor_msgs/Image", self.header(stamp, frame), *layout)
        self.write(topic, message, stamp if time is None else time)

    def speed(self, topic, velocity, stamp, time=None):
        """A TwistStamped, or a Twist if there is no stamp."""
        vectors = (self.make("geometry_msgs/Vector3", x, 0.0, 0.0) for x in (velocity, 0.5))
        message = self.make("geometry_msgs/Twist", *vectors)
        if stamp is not None:
            message = self.make("geometry_msgs/TwistStamped", self.header(stamp), message)
        self.write(topic, message, stamp if time is None else time)

    def camera_info(self, topic, fx, fy, cx, cy, stamp, k1=0.0, size=(4, 6), binning=0):
        k = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1.0])
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        fields = (*size, "", np.array([k1, 0, 0, 0, 0]), k, np.zeros(9), np.zeros(12))
        fields += (binning, binning, region)
        self.write(topic, self.make("sensor_msgs/CameraInfo", self.header(stamp), *fields), stamp)
