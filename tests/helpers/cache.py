class MemoryCache(dict):
    def get_many(self, keys):
        return {key: self[key] for key in keys if key in self}

    def get_recent(self, keys, max_age):
        return self.get_many(keys)
