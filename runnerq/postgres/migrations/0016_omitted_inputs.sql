-- True if the submit gave no input. `data` is then null, and the handler's own default applies.
ALTER TABLE runnerq.inputs ADD COLUMN omitted boolean;
