// Generated from api/ by `python -m remit.gateway.console.generate`. Do not edit.

/** Each verb's request, and its reply once any chunks are joined. */
export interface Verbs {
  /** Start a mission. */
  submit: { request: SubmitRequest; reply: Mission };
  /** Show a mission. */
  get: { request: GetRequest; reply: Mission | RestrictedMission };
  /** List a user's missions. */
  list: { request: ListRequest; reply: MissionPage };
  /** Cancel a mission, or one of its tasks. */
  cancel: { request: CancelRequest; reply: Mission };
  /** Add to the budget of a mission that waits for it. */
  top_up: { request: FundRequest; reply: Mission | RestrictedMission };
  /** Let a failed mission go on from its last good step. */
  retry: { request: FundRequest; reply: Mission | RestrictedMission };
  /** List a mission's events. */
  log: { request: LogRequest; reply: EventPage };
  /** Show exactly what a model was sent in one step, and what it replied. */
  step: { request: StepRequest; reply: StepReply };
  /** Download a file of a mission. */
  file: { request: FileRequest; reply: Blob };
  /** Export a mission as signed evidence. */
  export: { request: ExportRequest; reply: Blob };
  /** Send a file, or a piece of one. */
  upload: { request: UploadRequest; reply: UploadReply };
  /** Delete an upload that no mission has taken. */
  upload_cancel: { request: UploadCancelRequest; reply: EmptyReply };
  /** List what the caller may decide, and all that waits in their own missions. */
  inbox: { request: PageRequest; reply: InboxPage };
  /** Show how a proposal or a question stands, and who decided it. */
  decision: { request: DecisionRequest; reply: DecisionReply };
  /** Approve proposals. */
  approve: { request: ApproveRequest; reply: Mission | RestrictedMission };
  /** Reject proposals. */
  reject: { request: RejectRequest; reply: Mission | RestrictedMission };
  /** Answer a question. */
  answer: { request: AnswerRequest; reply: Mission | RestrictedMission };
  /** Search the events of all missions that the caller may read. */
  audit: { request: AuditRequest; reply: EventPage };
  /** Sum up tokens and cost. */
  usage: { request: UsageRequest; reply: UsagePage };
  /** Show what led to a task's result. */
  provenance: { request: ProvenanceRequest; reply: ProvenanceReply };
  /** List the agents that the caller may use. */
  agents: { request: AgentsRequest; reply: AgentPage | McpAgentPage };
  /** Note and ask what the caller's MCP clients were shown. */
  exposure: { request: ExposureRequest; reply: ExposureReply };
  /** Show a task as it was after a step. */
  state: { request: StateRequest; reply: StateReply };
  /** Start a new mission that goes on after a step of another. */
  fork: { request: ForkRequest; reply: Mission };
  /** List a mission's forks, and the steps after which it can be forked. */
  forks: { request: ForksRequest; reply: ForksReply };
  /** Show a fork beside its origin. */
  compare: { request: CompareRequest; reply: ComparisonReply };
  /** Preview or undo what a mission wrote. */
  undo: { request: UndoRequest; reply: UndoReply };
  /** Show who may add to a mission's budget. */
  funding: { request: MissionRequest; reply: FundingReply };
  /** Add a schedule. */
  schedule_add: { request: ScheduleAddRequest; reply: AddedScheduleReply };
  /** Change a schedule. */
  schedule_edit: { request: ScheduleEditRequest; reply: AddedScheduleReply };
  /** List a user's schedules. */
  schedule_list: { request: PageRequest; reply: SchedulePage };
  /** Show a schedule and its runs. */
  schedule_get: { request: ScheduleRequest; reply: ScheduleReply };
  /** Pause a schedule. */
  schedule_pause: { request: ScheduleRequest; reply: ScheduleReply };
  /** Resume a schedule. */
  schedule_resume: { request: ScheduleRequest; reply: ScheduleReply };
  /** Run a schedule now. */
  schedule_run: { request: ScheduleRunRequest; reply: StartedScheduleReply };
  /** Remove a schedule. */
  schedule_remove: { request: ScheduleRequest; reply: RemovedScheduleReply };
  /** List the kinds of record. */
  modules: { request: ModulesRequest; reply: ModulesReply };
  /** List a module's records. */
  record_list: { request: RecordListRequest; reply: RecordListPage };
  /** Search a module's records. */
  record_search: { request: RecordSearchRequest; reply: RecordListPage };
  /** Show a record. */
  record_get: { request: RecordReadRequest; reply: RecordReply };
  /** Create a record. */
  record_create: { request: RecordCreateRequest; reply: EditedRecordReply };
  /** Change fields of a record. */
  record_update: { request: RecordUpdateRequest; reply: EditedRecordReply };
  /** Delete a record. */
  record_delete: { request: RecordDeleteRequest; reply: EditedRecordReply };
  /** Show who set each value of a record, and why. */
  record_history: { request: RecordReadRequest; reply: RecordHistoryReply };
  /** List memories. */
  memory_list: { request: MemoryListRequest; reply: MemoryPage };
  /** Erase a memory. */
  memory_forget: { request: MemoryForgetRequest; reply: ForgottenReply };
  /** Read or replace the caller's notes for an agent. */
  memory_notes: { request: MemoryNotesRequest; reply: NotesReply };
  /** List entities. */
  entity_list: { request: EntityListRequest; reply: EntityPage };
  /** Show an entity with its passages. */
  entity_get: { request: EntityRequest; reply: EntityReply };
  /** Erase what was kept of a page. */
  entity_forget: { request: EntityForgetRequest; reply: ErasedReadingsReply };
  /** List the outside providers. */
  provider_list: { request: Request; reply: ProvidersReply };
  /** Store a provider's key, or choose what it is used for. */
  provider_set: { request: ProviderSetRequest; reply: ProviderReply };
  /** Erase a provider's key. */
  provider_remove: { request: ProviderRequest; reply: ProviderReply };
  /** List the MCP servers that want OAuth. */
  connection_list: { request: Request; reply: ConnectionsReply };
  /** Store the tokens of a sign-in to a server. */
  connection_set: { request: ConnectionSetRequest; reply: ConnectionReply };
  /** Revoke and erase the tokens for a server. */
  connection_remove: { request: ConnectionRequest; reply: ConnectionReply };
  /** Erase a mission, a record, or all of the caller's data. */
  erase: { request: EraseRequest; reply: EraseReply };
  /** Download the caller's data that no other verb gives. */
  takeout: { request: TakeoutRequest; reply: Blob };
  /** Make the caller a zero-knowledge user. */
  device_enrol: { request: IdentityRequest; reply: EmptyReply };
  /** Deposit the user's key under a pairing or recovery code. */
  device_pair: { request: StatementRequest; reply: EmptyReply };
  /** Fetch the key that was deposited under a code. */
  device_claim: { request: DeviceClaimRequest; reply: SealedKeyReply };
  /** Unpair a device. */
  device_unpair: { request: StatementRequest; reply: EmptyReply };
  /** Erase on the server what a device has erased. */
  device_erase: { request: StatementRequest; reply: EmptyReply };
  /** List the caller's devices. */
  device_list: { request: Request; reply: DevicesReply };
  /** Begin a sync. */
  sync_hello: { request: IdentityRequest; reply: WelcomeReply };
  /** Send a device's changes. */
  sync_push: { request: SyncPushRequest; reply: SyncPushReply };
  /** Fetch the changes that a device lacks. */
  sync_pull: { request: SyncPullRequest; reply: SyncBatchReply };
  /** List the caller's grants. */
  grant_list: { request: Request; reply: GrantsReply };
  /** End a grant, on a device. */
  grant_revoke: { request: GrantRevokeRequest; reply: GrantReply };
  /** List the uses of the caller's grants. */
  grant_audit: { request: GrantAuditRequest; reply: GrantAuditReply };
  /** List the workers that can be given grants. */
  worker_list: { request: Request; reply: NamedWorkersReply };
}

/** The person, agent or part of Remit that did something. */
export interface ActorReply {
  kind: "user" | "ai" | "system";
  id: string;
  name: string;
}

/** A new or edited schedule. One that has just been given a webhook has its `secret`, which no other reply shows. */
export interface AddedScheduleReply {
  schedule: string;
  owner: string;
  agent: string;
  title: string;
  trigger: TriggerReply;
  when: string;
  zone: string;
  state: "active" | "paused" | "finished";
  paused_by: "owner" | "failures" | null;
  failures: number;
  next: Array<string>;
  last: string | null;
  cursor?: string;
  objective: string;
  inputs: Record<string, any> | null;
  limits: RequestedLimits | null;
  overlap: "skip" | "queue" | "allow";
  missed: "skip" | "once" | "all";
  runner: string;
  history: Array<ScheduleRunReply>;
  changes: Array<ScheduleChangeReply>;
  secret?: string;
}

/** Agents, by name. */
export interface AgentPage {
  agents: Array<AgentReply>;
  next: string | null;
}

/** An agent's entry in the directory, with the workers that serve it now. */
export interface AgentReply {
  name: string;
  version: string;
  description: string;
  limits: LimitsReply;
  input_schema: Record<string, any> | null;
  output_schema: Record<string, any> | null;
  tools: Array<string>;
  delegates: Array<string>;
  skills: Array<SkillReply>;
  responsible: string;
  contact: string;
  scopes: Array<string> | null;
  protocol: string;
  remote: Record<string, any> | null;
  workflow: Record<string, any> | null;
  handoffs: Array<string>;
  a2a: boolean;
  mcp: boolean;
  synadia: boolean;
  memory: boolean;
  reads_notes: boolean;
  rules?: Array<ToolRuleReply>;
  workers: Array<WorkerReply>;
  workers_disagree: boolean;
  cursor: string;
}

/** Which agents to list. Every word of `skill` must be in an agent's skills, name or description. The words of `query` may also be in the names of its tools, or of who is responsible, its contact or approves. */
export interface AgentsRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  skill?: string;
  query?: string;
  name?: string | null;
  mcp?: boolean;
}

/** The answer that a question got, from whom and when. */
export interface AnswerReply {
  by: ActorReply;
  at: string;
  text: string;
}

/** `question` is the id of the question that was shown. */
export interface AnswerRequest {
  id: string;
  text: string;
  question: string;
  owner?: string | null;
}

/** Names either one `proposal` or several `proposals`. `arguments` replace those of one proposal. */
export interface ApproveRequest {
  id: string;
  proposal?: string | null;
  proposals?: Array<string> | null;
  feedback?: string;
  owner?: string | null;
  arguments?: Record<string, any> | null;
}

/** Who may decide a proposal or answer a question. */
export interface ApproversReply {
  who: Array<string>;
  owner: boolean;
}

/** A file that a mission made. The verb `file` gives its content. */
export interface ArtifactReply {
  name: string;
  media_type: string;
  size: number;
}

/** Which events to list. Each key that is given narrows the list. */
export interface AuditRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  user?: string | null;
  agent?: string | null;
  since?: string | number | null;
  until?: string | number | null;
  through?: string | number | null;
  actor?: string | null;
  tool?: string | null;
  mission?: string | null;
  type?: string | null;
  order?: "newest" | "oldest";
}

/** A schedule without its objective and history. `next` holds its next times, and `last` the latest outcome. */
export interface BriefScheduleReply {
  schedule: string;
  owner: string;
  agent: string;
  title: string;
  trigger: TriggerReply;
  when: string;
  zone: string;
  state: "active" | "paused" | "finished";
  paused_by: "owner" | "failures" | null;
  failures: number;
  next: Array<string>;
  last: string | null;
  cursor?: string;
}

/** A task's limits, and what it had used of them. */
export interface BudgetReply {
  tokens: number;
  cost: number;
  limits: LimitsReply;
  tasks: number;
}

/** The task to cancel, with all tasks below it. */
export interface CancelRequest {
  id: string;
  owner?: string | null;
  task?: string;
}

/** One field before and after an edit, as text. A long one is cut to where the two begin to differ. */
export interface ChangedFieldReply {
  field: string;
  before: string;
  after: string;
}

/** One piece of a long reply, in base64. Repeat the request with `next` as `offset` until it is null. */
export interface ChunkReply {
  data: string;
  offset: number;
  next: number | null;
  size: number;
  sha256: string;
  name?: string;
  media_type?: string;
}

/** A source that an answer cites, and whether its quotations were found in it. */
export interface CitationReply {
  url: string;
  retrieved: boolean;
  title: string;
  quotations: Array<string>;
  unverified: Array<string>;
  seen_by: string;
  snippet: boolean;
  unreadable: boolean;
  verified: boolean;
}

/** `id` is the fork's. */
export interface CompareRequest {
  id: string;
  owner?: string | null;
  offset?: number;
}

/** One step on both sides. A side that has no such step is null. */
export interface ComparedStepReply {
  step: number;
  same: boolean;
  origin: PastStepReply | null;
  fork: PastStepReply | null;
}

/** One side of a comparison. `usage` counts from the step that both share. */
export interface ComparedTaskReply {
  id: string;
  task: string;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  steps: number;
  usage: SpentReply;
  answer: TaskAnswerReply | null;
}

/** A fork beside its origin, from the last step that both share. */
export interface ComparisonReply {
  at: number;
  origin: ComparedTaskReply;
  fork: ComparedTaskReply;
  first_difference: number | null;
  steps: Array<ComparedStepReply>;
}

/** A server that wants OAuth, and the caller's account with it. Null `scopes` are those the server suggests. */
export interface ConnectionReply {
  server: string;
  url: string;
  scopes: Array<string> | null;
  state: "connected" | "not_connected" | "expired";
}

/** A request about the caller's account with one MCP server. */
export interface ConnectionRequest {
  owner?: string | null;
  server: string;
}

/** The outcome of a sign-in. */
export interface ConnectionSetRequest {
  owner?: string | null;
  server: string;
  tokens: string;
}

/** Every server that wants OAuth. */
export interface ConnectionsReply {
  connections: Array<ConnectionReply>;
}

/** How a proposal or a question stands. A proposal has `proposal` and `parameters`, a question may have `answer`. */
export interface DecisionReply {
  open: boolean;
  proposal?: ProposalReply;
  parameters?: Record<string, any> | null;
  answer?: AnswerReply;
}

/** `item` is the id of a proposal or a question. */
export interface DecisionRequest {
  id: string;
  item: string;
  owner?: string | null;
}

/** `key` is the id of a pairing or recovery code's key, which says nothing of the code. */
export interface DeviceClaimRequest {
  owner?: string | null;
  key: string;
  recovery?: boolean;
}

/** A device that is, or once was, paired. */
export interface DeviceReply {
  device: string;
  name: string;
  paired: boolean;
}

/** A user's devices, and the latest refusals. */
export interface DevicesReply {
  devices: Array<DeviceReply>;
  refused: Array<RefusalReply>;
}

/** A call that took effect although a person had answered `run_again` or `not_done`. */
export interface DoubleWriteReply {
  time: string;
  task: string;
  call: string;
  tool: string;
  despite: string;
  message: string;
}

/** The approval that let an agent make an edit. */
export interface EditApprovalReply {
  by: ActorReply;
  proposal: string;
  time: string;
  feedback: string;
  edited: boolean;
}

/** The record that was written, as MODULE/ID. */
export interface EditedRecordReply {
  record: string;
}

/** The reply to a command that has nothing to report. */
export interface EmptyReply {
}

/** The address of the page whose passages are to be erased. */
export interface EntityForgetRequest {
  owner?: string | null;
  url: string;
}

/** With `query`, only the entities that have a name whose words begin so. */
export interface EntityListRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  query?: string;
}

/** Entities, the most often named first. */
export interface EntityPage {
  entities: Array<ListedEntity>;
  next: string | null;
}

/** A passage, its page, and who read it when. */
export interface EntityPassage {
  text: string;
  url: string;
  title: string;
  agent: string;
  mission: string;
  created: string;
  cursor: string;
}

/** An entity, those that share most passages with it, and its passages, the latest first. */
export interface EntityReply {
  name: string;
  kind: "person" | "organisation" | "place";
  spellings: Array<string>;
  related: Array<EntitySummary>;
  passages: Array<EntityPassage>;
  next: string | null;
}

/** An entity by any of its spellings. The page is one of its passages. */
export interface EntityRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  name: string;
}

/** A person, organisation or place, and the number of passages that name it. */
export interface EntitySummary {
  name: string;
  kind: "person" | "organisation" | "place";
  passages: number;
}

/** The `mission` with its `forks`, the `record`, or the `user` with counts. Repeat the request until `done`. */
export interface EraseReply {
  done: boolean;
  mission?: string;
  forks?: Array<string>;
  record?: string;
  user?: string;
  missions?: number;
  records?: number;
  schedules?: number;
}

/** Either `id`, which is a mission's or a record's MODULE/ID, or `everything`. */
export interface EraseRequest {
  owner?: string | null;
  id?: string | null;
  everything?: boolean;
}

/** How many readings of the page were erased. */
export interface ErasedReadingsReply {
  forgotten: number;
}

/** Who erased a mission's content, and when. */
export interface ErasedReply {
  by: string;
  at: string;
}

/** Why something failed: a code for programs and a message for people. */
export interface ErrorReply {
  code: string;
  message: string;
}

/** Events, in the order that was asked for. */
export interface EventPage {
  events: Array<EventReply>;
  next: string | null;
}

/** One event of the journal. It also has the fields of its `type`. `content` is null where it cannot be opened. */
export interface EventReply {
  time: string;
  user: string;
  mission: string;
  task: string;
  position: number;
  type: string;
  actor: ActorReply;
  agent: string;
  hop: number;
  trace_id: string;
  content: Record<string, any> | null;
  cursor: string;
  [key: string]: any;
}

/** With `content`, the export can be read as well as verified. */
export interface ExportRequest {
  id: string;
  owner?: string | null;
  content?: boolean;
  offset?: number;
}

/** Whether the caller's MCP clients were lately shown untrusted content, and which addresses they were given. */
export interface ExposureReply {
  untrusted: boolean;
  given: Array<string>;
}

/** `shown` is a mission that an MCP client has just been sent. `addresses` are those it is about to use. */
export interface ExposureRequest {
  owner?: string | null;
  shown?: string | null;
  addresses?: Array<string>;
}

/** The whole reply to a request that failed. */
export interface FailureReply {
  error: ErrorReply;
}

/** One field of a record that a proposal would set. Only the record's owner is shown `before`. */
export interface FieldChangeReply {
  before?: any;
  after: any;
}

/** An artifact or an input file, by its name. */
export interface FileRequest {
  id: string;
  owner?: string | null;
  name: string;
  offset?: number;
}

/** The id of the memory that was erased. */
export interface ForgottenReply {
  forgotten: string;
}

/** The mission, task and step that a fork goes on from. */
export interface ForkOriginReply {
  id: string;
  task: string;
  step: number;
}

/** The steps of a task after which the caller can fork it, and the models that its running workers know. */
export interface ForkPointReply {
  task: string;
  agent: string;
  steps: Array<number>;
  models: Array<string>;
}

/** A fork that was made of a mission, after this step of this task. */
export interface ForkReply {
  id: string;
  task: string;
  step: number;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  created: string;
}

/** The step to go on after, and what the fork does differently. `results` replaces results, by call. */
export interface ForkRequest {
  id: string;
  owner?: string | null;
  at: number;
  task?: string;
  new_id?: string | null;
  model?: string;
  instructions?: string | null;
  results?: Record<string, string>;
  key?: string | null;
}

/** A mission's newest 100 forks, and where another can begin. */
export interface ForksReply {
  forks: Array<ForkReply>;
  points: Array<ForkPointReply>;
}

/** `id` is the origin's. */
export interface ForksRequest {
  id: string;
  owner?: string | null;
  offset?: number;
}

/** What to add to a mission's budget. */
export interface FundRequest {
  id: string;
  owner?: string | null;
  tokens?: number;
  cost?: number;
  steps?: number;
  key?: string | null;
}

/** `funders` may add any amount, and `yours` says that the caller is one. The owner may add `room` in a retry. */
export interface FundingReply {
  yours: boolean;
  funders: Array<string>;
  room: RoomReply;
}

/** With `wait`, the reply is held for up to that many seconds, until the mission ends or needs a person. */
export interface GetRequest {
  id: string;
  owner?: string | null;
  wait?: number;
  offset?: number | null;
}

/** Uses of grants, oldest first. */
export interface GrantAuditReply {
  audit: Array<GrantUseReply>;
  next: number | null;
}

/** With `id`, only the uses of that grant. `after` is the `next` of the reply before. */
export interface GrantAuditRequest {
  owner?: string | null;
  id?: string | null;
  after?: number;
}

/** What one worker may read, and until when, in seconds since 1970. */
export interface GrantReply {
  id: string;
  state: "live" | "expired" | "ended";
  worker: string;
  fingerprint: string;
  mission: string | null;
  schedule: string | null;
  records: Array<string>;
  until: number;
}

/** The grant to end. */
export interface GrantRevokeRequest {
  id: string;
  owner?: string | null;
}

/** One use of a grant, or a refused attempt at one. */
export interface GrantUseReply {
  v: number;
  at: number;
  grant: string;
  what: string;
  refusal?: string;
}

/** The caller's grants, newest first. They can be ended only `on_device`. */
export interface GrantsReply {
  grants: Array<GrantReply>;
  on_device: boolean;
}

/** A signed statement, with the user's public keys. */
export interface IdentityRequest {
  owner?: string | null;
  statement: Record<string, any>;
  identity: Record<string, any>;
}

/** What waits for a person, oldest mission first. */
export interface InboxPage {
  items: Array<InboxProposal | InboxQuestion>;
  next: string | null;
}

/** A pending proposal in an inbox. */
export interface InboxProposal {
  id: string;
  task: string;
  agent: string;
  chain: Array<string>;
  tool: string;
  arguments: Record<string, any> | null;
  rationale: string;
  reason: string;
  approvers: ApproversReply;
  state: "pending" | "approved" | "rejected" | "expired" | "voided";
  expires: string | null;
  later: boolean;
  yours: boolean;
  asked: string;
  sealed?: true;
  decision?: ProposalDecisionReply;
  change?: RecordChangeReply;
  mission: string;
  owner: string;
  about?: string;
  cursor: string;
  type: "proposal";
}

/** An open question in an inbox. */
export interface InboxQuestion {
  id: string;
  task: string;
  agent: string;
  chain: Array<string>;
  kind: string;
  text: string;
  choices: Array<string>;
  later: boolean;
  approvers: ApproversReply | null;
  yours: boolean;
  asked: string;
  sealed?: true;
  phase?: string;
  call?: string | null;
  held?: string | null;
  mission: string;
  owner: string;
  about?: string;
  cursor: string;
  type: "question";
}

/** Something that a task's model was not sent. */
export interface LeftOutReply {
  task: string;
  kind: string;
  message: string;
}

/** What a task and everything below it may use. */
export interface LimitsReply {
  hops: number;
  tasks: number;
  steps: number;
  tokens: number;
  cost: number | null;
  seconds: number | null;
  waits: boolean;
}

/** Which of one user's missions to list. With `query`, those that have all its words. */
export interface ListRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  state?: "auth_required" | "canceled" | "completed" | "failed" | "input_required" | "rejected" | "submitted" | "working" | null;
  agent?: string | null;
  conversation?: string | null;
  query?: string | null;
}

/** An entity in a list. */
export interface ListedEntity {
  name: string;
  kind: "person" | "organisation" | "place";
  passages: number;
  spellings: Array<string>;
  cursor: string;
}

/** One page of a mission's events. */
export interface LogRequest {
  id: string;
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
}

/** The reply to a request with `mcp`: only what is offered over MCP. */
export interface McpAgentPage {
  agents: Array<McpAgentReply>;
  next: string | null;
}

/** What an MCP server needs of an agent. Only the direct agent has `offered` tools. */
export interface McpAgentReply {
  name: string;
  description: string;
  input_schema: Record<string, any> | null;
  output_schema: Record<string, any> | null;
  tools: Array<string>;
  offered: Array<McpToolReply>;
  cursor: string;
}

/** A tool that MCP clients may call directly. */
export interface McpToolReply {
  name: string;
  description: string;
  parameters: Record<string, any>;
  effect: string;
  output_schema: Record<string, any> | null;
}

/** The memory to erase. */
export interface MemoryForgetRequest {
  id: string;
  owner?: string | null;
}

/** With `agent`, only that agent's memories. */
export interface MemoryListRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  agent?: string | null;
}

/** With `text`, it replaces the notes, unless `before` is given and they have changed since. */
export interface MemoryNotesRequest {
  owner?: string | null;
  agent: string;
  text?: string | null;
  before?: SeenNotes | null;
  key?: string | null;
}

/** Memories, the latest first. */
export interface MemoryPage {
  memories: Array<MemoryReply>;
  next: string | null;
}

/** One thing that an agent remembers, and the mission that it comes from. */
export interface MemoryReply {
  id: string;
  agent: string;
  text: string;
  untrusted: boolean;
  mission: string;
  about: Array<string>;
  created: string;
  cursor: string;
}

/** A mission, as its owner and their auditors see it. Anyone else gets a `RestrictedMission`. */
export interface Mission {
  id: string;
  agent: string;
  user: string;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  title: string;
  objective: string;
  conversation: string | null;
  forked_from?: ForkOriginReply;
  erased?: ErasedReply;
  trace_id: string;
  created: string;
  updated: string;
  usage: MissionUsageReply;
  retries: number;
  result: ResultReply | null;
  error: ErrorReply | null;
  left_out: Array<LeftOutReply>;
  outages?: Array<OutageReply>;
  tasks: Array<TaskReply>;
  proposals: Array<ProposalReply>;
  questions: Array<QuestionReply>;
  double_writes: Array<DoubleWriteReply>;
  cursor?: string;
}

/** Missions, newest first. `unsearched` counts those that a `query` left out, as they are not indexed yet. */
export interface MissionPage {
  missions: Array<Mission>;
  next: string | null;
  unsearched?: number;
}

/** A request about one mission. */
export interface MissionRequest {
  id: string;
  owner?: string | null;
}

/** What all tasks of a mission have used. */
export interface MissionUsageReply {
  tokens: number;
  input_tokens: number;
  output_tokens: number;
  cost: number;
}

/** The type of one field of a module's records. */
export interface ModuleFieldReply {
  kind: string;
  choices: Array<string>;
  many: boolean;
  nullable: boolean;
  required: boolean;
  default: any;
}

/** A kind of record, such as `todo`. */
export interface ModuleReply {
  name: string;
  description: string;
  fields: Record<string, ModuleFieldReply>;
}

/** The modules that the caller may see, by name. */
export interface ModulesReply {
  modules: Array<ModuleReply>;
}

/** Asks for every module that the caller may see. */
export interface ModulesRequest {
  owner?: string | null;
  offset?: number | null;
}

/** A worker that can be given grants, with its public keys in base64. */
export interface NamedWorkerReply {
  v: number;
  name: string;
  root: string;
  wrapping: string;
}

/** Every named worker of the deployment. */
export interface NamedWorkersReply {
  workers: Array<NamedWorkerReply>;
}

/** The caller's notes for one agent. */
export interface NotesReply {
  agent: string;
  text: string;
}

/** Why a task waits for its model, and when it asks again. */
export interface OutageReply {
  task: string;
  code: string;
  message: string;
  next_try: string;
}

/** A request for one page of a list. `after` is the `next` of the page before. */
export interface PageRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
}

/** A tool call of an earlier step. `outcome` and `result` are null until it has finished. */
export interface PastCallReply {
  id: string;
  tool: string;
  node: string | null;
  arguments: any;
  status: string;
  outcome: string | null;
  result: string | null;
}

/** A proposal that was pending after a step. */
export interface PastProposalReply {
  id: string;
  call: string;
  tool: string;
  arguments: Record<string, any> | null;
}

/** A question that was open after a step. */
export interface PastQuestionReply {
  id: string;
  kind: string;
  text: string;
}

/** What a task said and called in an earlier step. */
export interface PastStepReply {
  step: number;
  text: string;
  calls: Array<PastCallReply>;
}

/** A value that a field was given, with who set it and why. */
export interface PastValueReply {
  for: string;
  value: any;
  edit: string;
  time: string;
  by: ActorReply;
  device: string;
  device_name: string | null;
  mission: string | null;
  task: string | null;
  step: number | null;
  undoes: Array<string>;
  journal: "read" | "absent" | "erased" | "removed" | "damaged" | null;
  rationale: string | null;
  approval: EditApprovalReply | null;
}

/** Who approved or rejected a proposal, and when. If they edited it, `proposed` has the agent's arguments. */
export interface ProposalDecisionReply {
  by: ActorReply;
  at: string;
  proposed?: Record<string, any> | null;
}

/** A tool call that needs a person's approval. `yours` says whether the caller may decide it. */
export interface ProposalReply {
  id: string;
  task: string;
  agent: string;
  chain: Array<string>;
  tool: string;
  arguments: Record<string, any> | null;
  rationale: string;
  reason: string;
  approvers: ApproversReply;
  state: "pending" | "approved" | "rejected" | "expired" | "voided";
  expires: string | null;
  later: boolean;
  yours: boolean;
  asked: string;
  sealed?: true;
  decision?: ProposalDecisionReply;
  change?: RecordChangeReply;
}

/** One version of an agent, and the tasks that it ran. */
export interface ProvenanceAgent {
  agent: string;
  version: string;
  tasks: Array<string>;
}

/** An approval, rejection, expiry, answer, top-up, retry or cancel. */
export interface ProvenanceDecision {
  time: string;
  task: string;
  by: ActorReply;
  tool: string | null;
  decision: string;
  item: string | null;
  amount?: Record<string, any>;
  feedback?: string | null;
  arguments?: Record<string, any> | null;
  text?: string | null;
}

/** How one guardrail ruled in one phase. */
export interface ProvenanceGuardrail {
  guardrail: string;
  phase: string;
  passed: number;
  verdicts: Array<ProvenanceVerdict>;
}

/** One agent's calls to one model. */
export interface ProvenanceModel {
  agent: string;
  model: string;
  calls: number;
  failed: number;
  tokens: number;
  cost: number;
}

/** All that could have shaped a task's result. */
export interface ProvenanceReply {
  mission: string;
  user: string;
  task: string;
  agent: string;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  requested_by: ActorReply | null;
  agents: Array<ProvenanceAgent>;
  models: Array<ProvenanceModel>;
  tools: Array<ProvenanceTool>;
  guardrails: Array<ProvenanceGuardrail>;
  decisions: Array<ProvenanceDecision>;
  double_writes: Array<DoubleWriteReply>;
  steps?: Array<StepCostReply>;
}

/** The task whose result is to be explained. */
export interface ProvenanceRequest {
  id: string;
  owner?: string | null;
  task?: string;
  cost?: boolean;
  offset?: number | null;
}

/** How many of one agent's calls to one tool had each outcome. */
export interface ProvenanceTool {
  agent: string;
  tool: string;
  outcomes: Record<string, number>;
}

/** A guardrail's verdict other than `pass`. */
export interface ProvenanceVerdict {
  task: string;
  step: number;
  verdict: string;
  reason: string | null;
}

/** The caller's account with a provider. `allowed` is null until a worker has said what its file allows. */
export interface ProviderReply {
  provider: string;
  allowed: boolean | null;
  has_key: boolean;
  uses: Array<"first" | "fallback" | "science" | "answers" | "reading">;
  possible_uses: Array<"first" | "fallback" | "science" | "answers" | "reading">;
}

/** A request about one outside provider. */
export interface ProviderRequest {
  owner?: string | null;
  provider: string;
}

/** What is left out stays as it was. A first key is off until it is given a use. */
export interface ProviderSetRequest {
  owner?: string | null;
  provider: string;
  key?: string | null;
  uses?: Array<"answers" | "fallback" | "first" | "reading" | "science"> | null;
}

/** Every provider that Remit knows. */
export interface ProvidersReply {
  providers: Array<ProviderReply>;
}

/** An open question to a person. One of kind `guardrail` also has `phase` and `call`, and may have `held`. */
export interface QuestionReply {
  id: string;
  task: string;
  agent: string;
  chain: Array<string>;
  kind: string;
  text: string;
  choices: Array<string>;
  later: boolean;
  approvers: ApproversReply | null;
  yours: boolean;
  asked: string;
  sealed?: true;
  phase?: string;
  call?: string | null;
  held?: string | null;
}

/** What a proposal would change in a record, as the record is now. */
export interface RecordChangeReply {
  record: string;
  action: string;
  fields: Record<string, FieldChangeReply>;
  title?: any;
  note?: string;
  overtaken?: Array<string>;
}

/** A new record. Without `id`, one is generated. */
export interface RecordCreateRequest {
  owner?: string | null;
  module: string;
  values: Record<string, any>;
  id?: string | null;
  key?: string | null;
}

/** `before` holds the values that the caller saw. If the record has others by now, nothing is written. */
export interface RecordDeleteRequest {
  owner?: string | null;
  record: string;
  before?: Record<string, any> | null;
  key?: string | null;
}

/** Every value that each field has had. The first is the one that counts. */
export interface RecordHistoryReply {
  record: string;
  deleted: boolean;
  fields: Record<string, Array<PastValueReply>>;
}

/** Records of one module. `damaged` names those that could not be read. */
export interface RecordListPage {
  records: Array<RecordReply>;
  next: string | null;
  damaged?: Array<string>;
}

/** Which records of a module to list. `where`, `since` and `until` each map fields to values. */
export interface RecordListRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  module: string;
  where?: Record<string, any> | null;
  since?: Record<string, any> | null;
  until?: Record<string, any> | null;
  sort?: string | null;
  deleted?: boolean;
}

/** The record to show, named as MODULE/ID. */
export interface RecordReadRequest {
  owner?: string | null;
  record: string;
  offset?: number | null;
}

/** A record with its present values. */
export interface RecordReply {
  record: string;
  values: Record<string, any>;
  created: string;
  updated: string;
  cursor?: string;
}

/** As for `record_list`, with the words to look for. */
export interface RecordSearchRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  module: string;
  where?: Record<string, any> | null;
  since?: Record<string, any> | null;
  until?: Record<string, any> | null;
  sort?: string | null;
  deleted?: boolean;
  query: string;
}

/** The `values` to set. `before` holds those that the caller saw, and nothing is written over others. */
export interface RecordUpdateRequest {
  owner?: string | null;
  record: string;
  before?: Record<string, any> | null;
  key?: string | null;
  values: Record<string, any>;
}

/** Something that a device sent and the server did not store. */
export interface RefusalReply {
  v: number;
  at: number;
  device: string;
  what: string;
  code: string;
  message: string;
}

/** Names either one `proposal` or several `proposals`. `feedback` reaches the model. */
export interface RejectRequest {
  id: string;
  proposal?: string | null;
  proposals?: Array<string> | null;
  feedback?: string;
  owner?: string | null;
}

/** All that is left to say of a schedule that was removed. */
export interface RemovedScheduleReply {
  schedule: string;
  owner: string;
  state: "removed";
}

/** A request about the data of `owner`, who is the caller by default. */
export interface Request {
  owner?: string | null;
}

/** Lower limits for one mission. A value above the configured one gives the configured one. */
export interface RequestedLimits {
  cost?: number | null;
  hops?: number | null;
  on_budget?: "fail" | "wait" | null;
  seconds?: number | null;
  steps?: number | null;
  tasks?: number | null;
  tokens?: number | null;
}

/** Narrows what one mission may use. A key that is left out narrows nothing. */
export interface RequestedScope {
  agents?: Array<string> | null;
  read_only?: boolean;
  scopes?: Array<string> | null;
  tools?: Array<string> | null;
}

/** Another user's mission, for a caller who may decide something in it but may not read it. */
export interface RestrictedMission {
  id: string;
  agent: string;
  user: string;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  proposals: Array<ProposalReply>;
  questions: Array<QuestionReply>;
  restricted: true;
}

/** A mission's answer. A `partial` one is what it had when it failed or was canceled. */
export interface ResultReply {
  text: string;
  data: any;
  artifacts: Array<ArtifactReply>;
  truncated: boolean;
  partial: boolean;
  citations: Array<CitationReply>;
}

/** About how many tokens a call's result added to each later prompt of its task. */
export interface ResultSizeReply {
  call: string;
  tool: string;
  tokens: number;
}

/** How far a mission's limits are below its agent's. */
export interface RoomReply {
  tokens: number;
  cost: number;
  steps: number;
}

/** A mission to start, and exactly one key that says when: a time, `subject`, `webhook` or one of `after_*`. */
export interface ScheduleAddRequest {
  id: string;
  owner?: string | null;
  title?: string | null;
  inputs?: Record<string, any> | null;
  limits?: RequestedLimits | null;
  at?: string | null;
  every?: string | null;
  daily?: string | null;
  weekly?: string | null;
  cron?: string | null;
  zone?: string | null;
  subject?: string | null;
  webhook?: boolean;
  signature?: "github" | "slack" | "standard" | "stripe" | null;
  secret?: string | null;
  after_mission?: string | null;
  after_agent?: string | null;
  after_schedule?: string | null;
  states?: Array<"canceled" | "completed" | "failed" | "rejected"> | null;
  overlap?: "allow" | "queue" | "skip" | null;
  key?: string | null;
  agent: string;
  objective: string;
  missed?: "all" | "once" | "skip";
}

/** One edit of a schedule by its owner. */
export interface ScheduleChangeReply {
  at: string;
  fields: Array<ChangedFieldReply>;
}

/** What to change. What is left out stays, and an empty `title`, `inputs` or `limits` removes that field. */
export interface ScheduleEditRequest {
  id: string;
  owner?: string | null;
  title?: string | null;
  inputs?: Record<string, any> | null;
  limits?: RequestedLimits | null;
  at?: string | null;
  every?: string | null;
  daily?: string | null;
  weekly?: string | null;
  cron?: string | null;
  zone?: string | null;
  subject?: string | null;
  webhook?: boolean;
  signature?: "github" | "slack" | "standard" | "stripe" | null;
  secret?: string | null;
  after_mission?: string | null;
  after_agent?: string | null;
  after_schedule?: string | null;
  states?: Array<"canceled" | "completed" | "failed" | "rejected"> | null;
  overlap?: "allow" | "queue" | "skip" | null;
  key?: string | null;
  agent?: string | null;
  objective?: string | null;
  missed?: "all" | "once" | "skip" | null;
}

/** Schedules, by id. */
export interface SchedulePage {
  schedules: Array<BriefScheduleReply>;
  next: string | null;
}

/** A whole schedule, with its latest runs and changes first. */
export interface ScheduleReply {
  schedule: string;
  owner: string;
  agent: string;
  title: string;
  trigger: TriggerReply;
  when: string;
  zone: string;
  state: "active" | "paused" | "finished";
  paused_by: "owner" | "failures" | null;
  failures: number;
  next: Array<string>;
  last: string | null;
  cursor?: string;
  objective: string;
  inputs: Record<string, any> | null;
  limits: RequestedLimits | null;
  overlap: "skip" | "queue" | "allow";
  missed: "skip" | "once" | "all";
  runner: string;
  history: Array<ScheduleRunReply>;
  changes: Array<ScheduleChangeReply>;
}

/** A request about one schedule. */
export interface ScheduleRequest {
  id: string;
  owner?: string | null;
}

/** One run of a schedule, or `count` times in a row that were skipped. */
export interface ScheduleRunReply {
  slot: string;
  at: string;
  outcome: string;
  reason: string | null;
  count: number;
  mission: string | null;
}

/** The schedule to run once, out of turn. */
export interface ScheduleRunRequest {
  id: string;
  owner?: string | null;
  key?: string | null;
}

/** The user's key, sealed under the key of a code. */
export interface SealedKeyReply {
  alg: string;
  key: string;
  nonce: string;
  data?: string;
  blob?: string;
}

/** The notes as the caller last read them. */
export interface SeenNotes {
  text: string;
}

/** Whose token this is, and what the console needs to know of them. */
export interface Session {
  user: string;
  name: string;
  zero_knowledge: boolean;
  trace_url: string;
  audits: boolean;
  read_only: boolean;
  time_zone: string;
  currency: string;
}

/** The one-time code of a sign-in link. */
export interface SignIn {
  owner?: string | null;
  code: string;
}

/** Something that an agent offers to do. */
export interface SkillReply {
  name: string;
  description: string;
  input_schema: Record<string, any> | null;
  output_schema: Record<string, any> | null;
}

/** What a task and the tasks below it used. */
export interface SpentReply {
  tokens: number;
  cost: number;
}

/** A schedule, with the id of the mission that its new run will have. */
export interface StartedScheduleReply {
  schedule: string;
  owner: string;
  agent: string;
  title: string;
  trigger: TriggerReply;
  when: string;
  zone: string;
  state: "active" | "paused" | "finished";
  paused_by: "owner" | "failures" | null;
  failures: number;
  next: Array<string>;
  last: string | null;
  cursor?: string;
  objective: string;
  inputs: Record<string, any> | null;
  limits: RequestedLimits | null;
  overlap: "skip" | "queue" | "allow";
  missed: "skip" | "once" | "all";
  runner: string;
  history: Array<ScheduleRunReply>;
  changes: Array<ScheduleChangeReply>;
  mission: string;
}

/** A task as it was after one of its steps. */
export interface StateReply {
  mission: string;
  task: string;
  agent: string;
  step: number;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  steps: Array<PastStepReply>;
  budget: BudgetReply;
  proposals: Array<PastProposalReply>;
  questions: Array<PastQuestionReply>;
  files: Array<string>;
  workflow: WorkflowStateReply | null;
  answer: TaskAnswerReply | null;
}

/** A task after the step `at`. */
export interface StateRequest {
  id: string;
  owner?: string | null;
  at: number;
  task?: string;
  offset?: number;
}

/** An order that the user's key has signed. */
export interface StatementRequest {
  owner?: string | null;
  statement: Record<string, any>;
}

/** What one model request used and cost, and the largest results of the calls that it asked for. */
export interface StepCostReply {
  task: string;
  agent: string;
  step: number;
  model: string;
  input_tokens: number;
  cached_tokens: number;
  cache_write_tokens: number;
  output_tokens: number;
  lost_tokens: number;
  cached_share: number;
  cost: number;
  estimated: boolean;
  error: string | null;
  largest_results: Array<ResultSizeReply>;
}

/** What the model was sent in one step. It has `model`, `provider` and `finish` if it replied, or else `error`. */
export interface StepReply {
  task: string;
  step: number;
  agent: string;
  version: string;
  prompt: Record<string, any>;
  reply: Record<string, any> | null;
  usage: Record<string, any> | null;
  model?: string;
  provider?: string;
  finish?: string;
  error?: ErrorReply;
}

/** One step of a task, counted from 1. */
export interface StepRequest {
  id: string;
  owner?: string | null;
  step: number;
  task?: string;
  offset?: number;
}

/** A new mission, for an `agent` or a `skill`. With an `id`, it is safe to repeat. */
export interface SubmitRequest {
  objective: string;
  id?: string | null;
  agent?: string | null;
  title?: string | null;
  inputs?: any;
  limits?: RequestedLimits | null;
  conversation?: string | null;
  skill?: string | null;
  scope?: RequestedScope | null;
  read_only?: boolean | null;
  untrusted?: boolean;
  via?: Array<string>;
  private?: Record<string, any> | null;
}

/** Changes that a device does not have yet. */
export interface SyncBatchReply {
  type: string;
  v: number;
  items: Array<Record<string, any>>;
  cursor: Record<string, number>;
  more: boolean;
}

/** `after` is the cursor of the batch before. With `own`, what the device itself wrote is included. */
export interface SyncPullRequest {
  owner?: string | null;
  device: string;
  after?: Record<string, number>;
  own?: boolean;
  offset?: number | null;
}

/** The items of a batch that were refused, by their number. */
export interface SyncPushReply {
  refused: Record<string, RefusalReply>;
}

/** One piece of a signed batch, in base64. */
export interface SyncPushRequest {
  owner?: string | null;
  device: string;
  data: string;
  piece?: number;
  last?: boolean;
}

/** A page of records with their history; with `id`, that mission's files; with `blob` too, one file's bytes. */
export interface TakeoutRequest {
  owner?: string | null;
  after?: number;
  id?: string | null;
  blob?: string | null;
  offset?: number;
}

/** How a task ended. */
export interface TaskAnswerReply {
  text: string;
  data: any;
  error: string | null;
}

/** One agent's part of a mission. */
export interface TaskReply {
  id: string;
  agent: string;
  parent: string | null;
  hop: number;
  state: "submitted" | "working" | "input_required" | "auth_required" | "completed" | "failed" | "canceled" | "rejected";
  objective: string;
  steps: number;
  error: ErrorReply | null;
}

/** Whether an agent's calls of a tool run at once or need approval, and whose. */
export interface ToolRuleReply {
  tool: string;
  effect: string;
  policy: "auto" | "propose" | "deny";
  propose_if: Array<string>;
  deny_if: Array<string>;
  approvers: Array<string>;
  owner_approves: boolean;
}

/** When a schedule runs. Which other keys it has depends on `type`. */
export interface TriggerReply {
  type: "once" | "every" | "cron" | "subject" | "webhook" | "end";
  at?: string;
  seconds?: number;
  expression?: string;
  subject?: string;
  path?: string;
  signature?: "standard" | "github" | "stripe" | "slack";
  states?: Array<"completed" | "failed" | "canceled" | "rejected">;
  mission?: string;
  agent?: string;
  schedule?: string;
}

/** Undoing one edit of a `record`, or one call of a `tool`. Send its `token` in `apply` to have it done. */
export interface UndoActionReply {
  task: string;
  call: string;
  state: "planned" | "running" | "undone" | "already_undone" | "kept" | "cannot" | "failed";
  token?: string;
  reason?: string;
  record?: string;
  title?: any;
  taken_back?: boolean;
  changes?: Array<Record<string, any>>;
  kept?: Array<Record<string, any>>;
  tool?: string;
  inverse?: string;
}

/** What would be undone, or was, newest first. */
export interface UndoReply {
  mission: string;
  actions: Array<UndoActionReply>;
}

/** What to undo. `apply` holds tokens from a preview; without any, the request is a preview. */
export interface UndoRequest {
  id: string;
  owner?: string | null;
  task?: string;
  step?: number | null;
  force?: boolean;
  apply?: Array<string>;
  offset?: number | null;
}

/** An upload that no mission is to get. */
export interface UploadCancelRequest {
  owner?: string | null;
  id: string;
}

/** An upload. It is whole once `next`, the `at` of the next piece, is null, and then has `sha256`. */
export interface UploadReply {
  upload: string;
  name: string;
  media_type: string;
  size: number;
  next: number | null;
  sha256: string | null;
}

/** A whole file in base64, or with `size` one piece of it. The piece `at` 0 begins the upload `id` anew. */
export interface UploadRequest {
  owner?: string | null;
  id?: string | null;
  name?: string | null;
  media_type?: string | null;
  size?: number | null;
  at?: number;
  data?: string | null;
}

/** Groups of spending, in the order of `by`. */
export interface UsagePage {
  usage: Array<UsageReply>;
  next: string | null;
}

/** What one group spent. Of `day`, `user`, `agent`, `model` and `mission`, it has those that it is grouped by. */
export interface UsageReply {
  day?: string;
  user?: string;
  agent?: string;
  model?: string;
  mission?: string;
  calls: number;
  input_tokens: number;
  output_tokens: number;
  cached_tokens: number;
  lost_tokens: number;
  tokens: number;
  cost: number;
  cursor: string;
}

/** Which spending to sum up, and what to group it `by`. */
export interface UsageRequest {
  owner?: string | null;
  limit?: number;
  after?: string | null;
  offset?: number | null;
  user?: string | null;
  agent?: string | null;
  since?: string | number | null;
  until?: string | number | null;
  through?: string | number | null;
  by?: Array<"agent" | "day" | "mission" | "model" | "user">;
  model?: string | null;
}

/** What a device needs before it syncs, or else the order by which its user was erased. */
export interface WelcomeReply {
  v: number;
  epoch?: string;
  now?: number;
  vouchers?: Array<Record<string, any>>;
  erasure?: Record<string, any>;
}

/** A running worker that serves an agent. `file` and `file_version` are digests of its configuration. */
export interface WorkerReply {
  id: string;
  host: string;
  started: string;
  version: string;
  file: string;
  file_version: string;
}

/** A workflow's state, and the nodes of its current step. */
export interface WorkflowStateReply {
  state: Record<string, any>;
  nodes: Array<string>;
}
