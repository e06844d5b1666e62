#!/bin/bash
# The feed of Compose's demo profile: ordinary tickets, a wave of scam reports, then labels for the wave.
# Usage: demo-feed.sh SAMPLES_DIRECTORY [MESSAGES_A_SECOND]
set -euo pipefail
cd "$1"
rate=${2:-50}

# tickets COUNT FILE...: publish that many lines, drawn at random from the files.
tickets() {
  local draw='import random, sys; sys.stdout.buffer.writelines(random.choices(list(sys.stdin.buffer), k=int(sys.argv[1])))'
  cat "${@:2}" | python -c "$draw" "$1" | stream-nb publish - --topic messages --rate "$rate"
}

stream-nb publish history.jsonl --topic feedback
echo "Ordinary traffic."
tickets 6000 traffic.jsonl
echo "A third of the traffic is now about a topic that the model has never seen."
tickets 12000 traffic.jsonl wave.jsonl
echo "Labels arrive for the new topic. It becomes a class, and its words stop being unknown."
stream-nb publish wave.jsonl --topic feedback
tickets 30000 traffic.jsonl wave.jsonl
