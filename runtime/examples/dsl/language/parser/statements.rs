//! The grammar of statements.

use super::super::ast::*;
use super::super::lexer::Token;
use super::super::operators::Operator;
use super::super::source::Error;
use super::super::value::Value;
use super::{Parsed, Parser, unexpected};
use std::mem;

impl Parser<'_> {
    /// Up to a `}` or the end of the file.
    pub(super) fn statements(&mut self) -> Parsed<Vec<Statement>> {
        let mut statements = Vec::new();
        loop {
            self.skip_line_ends();
            if self.is_at_end_of_statement() {
                return Ok(statements);
            }
            if self.peek().token == Token::Fn && self.peek_past(1).token == Token::Name {
                statements.extend(self.named_function()?);
            } else {
                statements.push(self.statement()?);
            }
            if !self.is_at_end_of_statement() {
                return Err(unexpected(self.peek(), "the end of the statement"));
            }
        }
    }

    pub(super) fn block(&mut self) -> Parsed<Block> {
        let at = self.expect(Token::OpenBrace, "`{`")?.at;
        let mark = self.scopes.mark();
        let statements = self.nested(Self::statements)?;
        self.scopes.forget_since(mark);
        self.expect(Token::CloseBrace, "`}`")?;
        Ok(Block { at, statements })
    }

    fn is_at_end_of_statement(&self) -> bool {
        matches!(self.peek().token, Token::EndOfStatement | Token::CloseBrace | Token::EndOfFile)
    }

    fn is_at_top_level(&self) -> bool {
        self.nesting == 0
    }

    fn statement(&mut self) -> Parsed<Statement> {
        let rest: fn(&mut Self) -> Parsed<Statement> = match self.peek().token {
            Token::Let => Self::rest_of_let,
            Token::If => Self::rest_of_if,
            Token::For => Self::rest_of_for,
            Token::Select => return self.select(),
            Token::While => |parser| Ok(Statement::While(parser.expression()?, parser.loop_body()?)),
            Token::Go => |parser| parser.call().map(Statement::Go),
            Token::Defer => |parser| parser.call().map(Statement::Defer),
            Token::Break | Token::Continue if !self.is_in_loop => {
                return Err(Error::new(self.peek().at, "this is not in a loop"));
            }
            Token::Break => |_| Ok(Statement::Break),
            Token::Continue => |_| Ok(Statement::Continue),
            Token::Return => Self::rest_of_return,
            _ => return self.simple_statement(),
        };
        self.advance();
        rest(self)
    }

    /// An expression, an assignment or a send.
    fn simple_statement(&mut self) -> Parsed<Statement> {
        let left = self.expression()?;
        let at = self.peek().at;
        if self.accept(Token::Arrow) {
            return Ok(Statement::Send(Send { at, channel: left, value: self.expression()? }));
        }
        let operator = match self.peek().token {
            Token::Assign => None,
            Token::PlusAssign => Some(Operator::Add),
            Token::MinusAssign => Some(Operator::Subtract),
            _ => return Ok(Statement::Evaluate(left)),
        };
        self.advance();
        let target = match self.expressions[left].kind {
            Kind::Variable(place) => {
                self.scopes.note_assignment(place, at);
                Target::Variable(place)
            }
            Kind::Element(container, index) => Target::Element(container, index),
            _ => return Err(Error::new(at, "only a variable or an element can be assigned")),
        };
        Ok(Statement::Assign(Assignment { at, target, operator, value: self.expression()? }))
    }

    /// At the top level it needs no statement, since it exists before the script starts.
    fn named_function(&mut self) -> Parsed<Option<Statement>> {
        self.advance();
        let name = self.advance();
        if self.is_at_top_level() {
            let function = Value::closure(self.function()?, Vec::new());
            self.scopes.declare_global(name.text, name.at, Some(function))?;
            return Ok(None);
        }
        Ok(Some(Statement::LetFunction(self.scopes.declare_local(name.text), self.function()?)))
    }

    fn rest_of_let(&mut self) -> Parsed<Statement> {
        let name = self.expect(Token::Name, "a name")?;
        self.expect(Token::Assign, "`=`")?;
        let value = self.expression()?;
        let place = if self.is_at_top_level() {
            self.scopes.declare_global(name.text, name.at, None)?
        } else {
            Place::Local(self.scopes.declare_local(name.text))
        };
        Ok(Statement::Let(place, value))
    }

    fn rest_of_return(&mut self) -> Parsed<Statement> {
        Ok(Statement::Return(if self.is_at_end_of_statement() { None } else { Some(self.expression()?) }))
    }

    fn rest_of_if(&mut self) -> Parsed<Statement> {
        let mut branches = Vec::new();
        loop {
            branches.push((self.expression()?, self.block()?));
            if self.peek().text == "\n" && self.peek_past(1).token == Token::Else {
                self.advance();
            }
            if !self.accept(Token::Else) {
                return Ok(Statement::If(branches, None));
            }
            if !self.accept(Token::If) {
                return Ok(Statement::If(branches, Some(self.block()?)));
            }
        }
    }

    fn rest_of_for(&mut self) -> Parsed<Statement> {
        let name = self.expect(Token::Name, "a name")?;
        self.expect(Token::In, "`in`")?;
        let (at, subject) = (self.peek().at, self.expression()?);
        let range_end = if self.accept(Token::Dots) { Some(self.expression()?) } else { None };
        let slot = self.scopes.declare_local(name.text);
        let body = self.loop_body()?;
        self.scopes.forget_since(slot);
        Ok(Statement::For(For { at, slot, subject, range_end, body }))
    }

    fn loop_body(&mut self) -> Parsed<Block> {
        let was_in_loop = mem::replace(&mut self.is_in_loop, true);
        let body = self.block();
        self.is_in_loop = was_in_loop;
        body
    }

    fn call(&mut self) -> Parsed<Call> {
        let (at, expression) = (self.peek().at, self.expression()?);
        match &self.expressions[expression].kind {
            Kind::Call(call) => Ok(call.clone()),
            _ => Err(Error::new(at, "`go` and `defer` take a call, such as `f(x)`")),
        }
    }

    fn select(&mut self) -> Parsed<Statement> {
        let mut select = Select { at: self.advance().at, cases: Vec::new(), fallback: None };
        self.expect(Token::OpenBrace, "`{`")?;
        while !self.accept(Token::CloseBrace) {
            let first = self.advance();
            match first.text {
                "case" => select.cases.push(self.rest_of_case()?),
                "timeout" | "default" if select.fallback.is_some() => {
                    return Err(Error::new(first.at, "a `select` has at most one `timeout` or `default`"));
                }
                "timeout" => select.fallback = Some((Fallback::Timeout(first.at, self.expression()?), self.block()?)),
                "default" => select.fallback = Some((Fallback::Default, self.block()?)),
                _ => return Err(unexpected(first, "`case`, `timeout`, `default` or `}`")),
            }
            self.skip_line_ends();
        }
        Ok(Statement::Select(select))
    }

    fn rest_of_case(&mut self) -> Parsed<(Case, Block)> {
        let (at, mark, mut name) = (self.peek().at, self.scopes.mark(), None);
        if self.accept(Token::Let) {
            name = Some(self.expect(Token::Name, "a name")?.text);
            self.expect(Token::Assign, "`=`")?;
        }
        let malformed = || Error::new(at, "a case is `<-channel`, `let name = <-channel` or `channel <- value`");
        let case = match self.simple_statement()? {
            Statement::Send(send) if name.is_none() => Case::Send(send),
            Statement::Evaluate(id) => {
                let Expression { at, kind: Kind::Receive(channel) } = self.expressions[id] else {
                    return Err(malformed());
                };
                Case::Receive { at, channel, slot: name.map(|name| self.scopes.declare_local(name)) }
            }
            _ => return Err(malformed()),
        };
        let body = self.block()?;
        self.scopes.forget_since(mark);
        Ok((case, body))
    }
}
