"""The local backend (beds, inference worker and outbox), the event hub and the supervisor."""
