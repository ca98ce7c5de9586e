-- For list_touched. An item's first state is in neither until it ends, so new items cost nothing.
CREATE INDEX items_by_end ON items (dataset_id, until_version) WHERE until_version < 2147483647;
CREATE INDEX items_by_change ON items (dataset_id, since_version) WHERE updated_at <> created_at;
