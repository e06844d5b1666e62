"""The Kafka loops: the learner, the tagger and the publisher."""
