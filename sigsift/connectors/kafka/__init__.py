"""Kafka clients for the input topics, the window topic and the selection topic.

They use kafka-python. librdkafka is an optional fetcher for the input, and the demo's mock broker.
"""
