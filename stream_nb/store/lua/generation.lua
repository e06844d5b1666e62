-- Starts, publishes, withdraws or deletes a generation.
if request.action == 'stage' then
  local policy = unsafe_policy()
  if policy then return policy end
  redis.call('SADD', KEY.generations, generation)
elseif request.action == 'publish' then
  if not is_writable() then return nil end
  if not request.replace and not is_current() and redis.call('EXISTS', KEY.current) == 1 then
    return 'conflict'
  end
  redis.call('SET', KEY.current, generation)
else
  if is_current() then
    if request.action == 'discard' then return 'conflict' end
    redis.call('DEL', KEY.current)
  end
  redis.call('SREM', KEY.generations, generation)
  redis.call('UNLINK', unpack(KEYS, 3))
end
return 'done'
