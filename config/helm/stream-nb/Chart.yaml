apiVersion: v2
name: stream-nb
description: Learner, tagger and API of the stream-nb text classifier, for your own Kafka and Redis.
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
