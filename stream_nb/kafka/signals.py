from stream_nb.kafka.worker import stopping_on_signals

__all__ = ["stopping_on_signals"]
