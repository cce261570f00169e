#!/bin/sh
# Forecast the readings on one MQTT topic, and publish each answer on another.
#
#   examples/mqtt.sh HOST PORT READINGS_TOPIC FORECASTS_TOPIC MODEL [options of streamrbf stream]
#
# Each message is one line: a number, or JSON such as {"time": "2024-06-09T22:00:00Z", "value": 7.5}.
# For many sensors, subscribe to 'plant/+/level', put "sensor" in the JSON and add --key sensor.
# Needs mosquitto_sub and mosquitto_pub (on Debian, the package mosquitto-clients).
set -eu
[ $# -ge 5 ] || { sed -n '2,8s/^# \{0,1\}//p' "$0" >&2; exit 2; }
host=$1 port=$2 readings=$3 forecasts=$4 model=$5
shift 5

mosquitto_sub -h "$host" -p "$port" -q 1 -t "$readings" |
    streamrbf stream --checkpoint "$model" "$@" |
    mosquitto_pub -h "$host" -p "$port" -q 1 -t "$forecasts" --stdin-line
