"""Real servers for tests and benchmarks, each on a free loopback port, and the programs they need."""

from tests.services.certificates import Certificates
from tests.services.containers import kafka_service, redis_service
from tests.services.installations import released_python
from tests.services.kafka_broker import KafkaBroker
from tests.services.process import Cli, Process, free_port, wait_until
from tests.services.programs import program
from tests.services.redis_servers import RedisCluster, RedisSentinel, RedisServer

__all__ = [
    "Certificates",
    "Cli",
    "KafkaBroker",
    "Process",
    "RedisCluster",
    "RedisSentinel",
    "RedisServer",
    "free_port",
    "kafka_service",
    "program",
    "redis_service",
    "released_python",
    "wait_until",
]
