from stream_nb.kafka.dead_letters import DeadLetterTopic, Letter

__all__ = ["DeadLetterTopic", "Letter"]
