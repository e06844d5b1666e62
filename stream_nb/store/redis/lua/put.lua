-- A write outside the model's versions.
if not is_writable() then return nil end
if not holds(request.assumes) then return 'conflict' end
put_many(request.table, request.entries[1], request.entries[2])
return 'done'
