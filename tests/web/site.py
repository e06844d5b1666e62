"""One model of a server, as the page's tests use it."""

from stream_nb.demo import tickets


class Site:
    def __init__(self, client, model):
        self.client, self.model, self.route = client, model, f"/v1/models/{model}"

    def url(self, view="live"):
        return f"{self.client.base_url}?model={self.model}#{view}"

    def post(self, action, body):
        return self.client.post(f"{self.route}/{action}", json=body).raise_for_status().json()

    def get(self, action):
        return self.client.get(f"{self.route}/{action}").raise_for_status().json()

    def learn_tickets(self):
        self.post("learn", [{"id": r.id, "text": r.text, "label": r.label} for r in tickets.load("history")])
        return self

    def tag_tickets(self):
        """They then wait for labels. Returns them by text."""
        traffic = tickets.load("traffic")
        self.post("tag", [{"id": record.id, "text": record.text} for record in traffic])
        return {record.text: record for record in traffic}

    def documents(self):
        classes = self.client.get(self.route).json()["classes"]
        return {label: one["documents"] for label, one in classes.items()}

    def label_of(self, record_id):
        return next((record["label"] for record in self.get(f"records?id={record_id}")["records"]), None)
