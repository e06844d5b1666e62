from stream_nb.web.schemas import FieldsQuery as FieldsQuery
